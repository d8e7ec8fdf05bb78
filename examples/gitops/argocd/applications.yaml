# Replace OPERATOR_REPOSITORY, JOBS_REPOSITORY and REGISTRY.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: doris-streaming-operator
  namespace: argocd
spec:
  project: default
  source:
    repoURL: OPERATOR_REPOSITORY
    targetRevision: v0.1.0
    path: helm/doris-streaming-operator
    helm:
      values: |
        image:
          registry: REGISTRY
  destination:
    name: in-cluster
    namespace: doris-streaming
  syncPolicy:
    automated: { prune: true, selfHeal: true }
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: streaming-jobs
  namespace: argocd
spec:
  project: default
  source:
    repoURL: JOBS_REPOSITORY
    targetRevision: HEAD
    path: jobs
  destination:
    name: in-cluster
    namespace: shop
  syncPolicy:
    # Pruning a job discards its checkpoint and drops its slot, so that stays a manual step.
    automated: { prune: false, selfHeal: true }
    # The first sync can come before the operator's CRD.
    syncOptions: [SkipDryRunOnMissingResource=true]
    retry: { limit: 10 }
