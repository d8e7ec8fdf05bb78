{{- with .Values.monitoring.podMonitor }}
{{- if .enabled }}
{{- $name := include "operator.fullname" $ }}
{{- $metadata := mergeOverwrite (include "operator.metadata" $ | fromYaml) (dict "labels" .labels) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "operator.selectorLabels" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      relabelings:
        - targetLabel: job
          replacement: {{ $.Release.Namespace }}/{{ $name }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- set $metadata "name" (printf "%s-workers" $name) | toYaml | nindent 2 }}
spec:
  namespaceSelector:
    {{- if $.Values.watchNamespaces }}
    matchNames: {{ toJson $.Values.watchNamespaces }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: doris-streaming-operator
      app.kubernetes.io/component: worker
      doris-streaming.dev/task: run
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      relabelings:
        - targetLabel: job
          replacement: {{ $.Release.Namespace }}/{{ $name }}-workers
        - targetLabel: job_namespace
          sourceLabels: [__meta_kubernetes_namespace]
        # The label of this name contains only the start of a long name.
        - targetLabel: job_name
          sourceLabels: [__meta_kubernetes_pod_annotation_doris_streaming_dev_job]
{{- end }}
{{- end }}
