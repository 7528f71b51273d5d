apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: permuted
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: permuted}
  # One daemon holds a node's socket, so the old must go before the new comes.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: permuted}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 7433
        runAsGroup: 7433
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a hostPath as root, and fsGroup does not reach it.
        - name: own-folders
          image: permuted
          command: [chown, "7433:7433", /run/permuted, /var/cache/permuted]
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/permuted}
            - {name: cache, mountPath: /var/cache/permuted}
      containers:
        - name: permuted
          image: permuted
          env:
            # It sees the node's GPUs without claiming one. Only Execute and Tune use them.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: PERMUTED_LISTEN, value: "unix:/run/permuted/daemon.sock,0.0.0.0:7433"}
            - {name: PERMUTED_TLS_CERTIFICATE, value: /etc/permuted/tls/tls.crt}
            - {name: PERMUTED_TLS_KEY, value: /etc/permuted/tls/tls.key}
            # Only for the Valkey beside it. With one that has TLS, remove this and use rediss://.
            - {name: PERMUTED_ALLOW_CLEARTEXT, value: "true"}
            - {name: PERMUTED_REMOTE_CACHE, value: "redis://valkey:6379"}
            - {name: PERMUTED_COMPILE_WORKERS, value: "4"}
            - name: PERMUTED_TOKEN
              valueFrom: {secretKeyRef: {name: permuted, key: PERMUTED_TOKEN}}
            - name: PERMUTED_REMOTE_PASSWORD
              valueFrom: {secretKeyRef: {name: permuted, key: PERMUTED_REMOTE_PASSWORD}}
            - name: PERMUTED_REMOTE_KEY
              valueFrom: {secretKeyRef: {name: permuted, key: PERMUTED_REMOTE_KEY}}
          ports:
            - {name: https, containerPort: 7433}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 1Gi}
            limits: {cpu: "4", memory: 8Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/permuted}
            - {name: cache, mountPath: /var/cache/permuted}
            - {name: tls, mountPath: /etc/permuted/tls, readOnly: true}
      volumes:
        - name: socket
          hostPath: {path: /run/permuted, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: /var/cache/permuted, type: DirectoryOrCreate}
        - name: tls
          secret: {secretName: permuted-tls}
