apiVersion: v1
kind: Namespace
metadata:
  name: permuted
  labels:
    # No stricter level allows a hostPath, and the socket needs one.
    pod-security.kubernetes.io/enforce: privileged
