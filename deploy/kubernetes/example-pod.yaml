# What a pod needs to use its node's daemon. The kustomization leaves it out.
apiVersion: v1
kind: Pod
metadata:
  name: example
spec:
  restartPolicy: Never
  securityContext:
    supplementalGroups: [7433]
  containers:
    - name: example
      image: your-image
      command: [python3, train.py]
      env:
        - {name: PERMUTED_SERVER, value: "unix:/run/permuted/daemon.sock"}
        # Long enough for the daemon's pod to be replaced.
        - {name: PERMUTED_CONNECT_TIMEOUT, value: "120"}
      resources:
        limits: {nvidia.com/gpu: 1}
      volumeMounts:
        - {name: permuted, mountPath: /run/permuted, readOnly: true}
  volumes:
    - name: permuted
      hostPath: {path: /run/permuted, type: DirectoryOrCreate}
