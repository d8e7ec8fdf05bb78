{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "operator.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "operator.selectorLabels" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: workers
      from:
        - podSelector:
            matchExpressions:
              - key: doris-streaming.dev/job-uid
                operator: Exists
          {{- if .Values.watchNamespaces }}
          namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ toJson .Values.watchNamespaces }}
          {{- else }}
          namespaceSelector: {}
          {{- end }}
    - ports:
        - port: metrics
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
