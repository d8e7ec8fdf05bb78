{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- $metadata := mergeOverwrite (include "operator.metadata" $ | fromYaml) (pick . "labels" "annotations") }}
apiVersion: v1
kind: ConfigMap
metadata: {{- set $metadata "name" (printf "%s-dashboard" $metadata.name) | toYaml | nindent 2 }}
data:
  doris-streaming-jobs.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
