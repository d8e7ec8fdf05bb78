# The directory ./operator of your repository contains operator.yaml, and ./jobs the jobs.
apiVersion: kustomize.toolkit.fluxcd.io/v1beta2
kind: Kustomization
metadata:
  name: doris-streaming-operator
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: flux-system }
  path: ./operator
  interval: 1h
  prune: true
  wait: true
  timeout: 5m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1beta2
kind: Kustomization
metadata:
  name: streaming-jobs
  namespace: flux-system
spec:
  dependsOn:
    - name: doris-streaming-operator
  sourceRef: { kind: GitRepository, name: flux-system }
  path: ./jobs
  interval: 10m
  # Pruning a job discards its checkpoint and drops its slot, so that stays a manual step.
  prune: false
  # Ready once every job is. A Stalled job fails the check.
  wait: true
  timeout: 5m
