{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
{{- $settings := . }}
{{- $operator := printf "job=\"%s/%s\"" $.Release.Namespace (include "operator.fullname" $) }}
{{- $text := $.Files.Get "files/alerts.yaml" | replace "$OPERATOR" $operator }}
{{- range $name, $value := .thresholds }}
{{- $text = replace (printf "$%s" $name) (int64 $value | toString) $text }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- mergeOverwrite (include "operator.metadata" $ | fromYaml) (dict "labels" .labels) | toYaml | nindent 2 }}
spec:
  groups:
    - name: doris-streaming-operator
      rules:
        {{- range fromYamlArray $text }}
        {{- if not (has .alert $settings.disabledAlerts) }}
        {{- $_ := set .annotations "runbook_url" (printf "%s#%s" $settings.runbookUrl (lower .alert)) }}
        {{- list (mergeOverwrite . (dict "labels" $settings.alertLabels)) | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}
{{- end }}
