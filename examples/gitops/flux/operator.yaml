# Replace OPERATOR_REPOSITORY and REGISTRY.
apiVersion: source.toolkit.fluxcd.io/v1beta2
kind: GitRepository
metadata:
  name: doris-streaming-operator
  namespace: flux-system
spec:
  url: https://OPERATOR_REPOSITORY
  ref: { tag: v0.1.0 }
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2beta1
kind: HelmRelease
metadata:
  name: doris-streaming-operator
  namespace: flux-system
spec:
  releaseName: doris-streaming-operator
  targetNamespace: doris-streaming
  install: { createNamespace: true }
  interval: 1h
  chart:
    spec:
      chart: helm/doris-streaming-operator
      sourceRef: { kind: GitRepository, name: doris-streaming-operator }
  values:
    image:
      registry: REGISTRY
