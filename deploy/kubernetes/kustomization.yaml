# It needs a Secret that is not kept here. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: permuted
resources: [namespace.yaml, daemon.yaml, valkey.yaml]
images:
  # Add newName, with the place where you pushed it.
  - {name: permuted, newTag: 0.3.0}
