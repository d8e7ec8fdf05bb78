apiVersion: v1
kind: Service
metadata: {{- include "operator.metadata" . | nindent 2 }}
spec:
  selector: {{- include "operator.selectorLabels" . | nindent 4 }}
  ports:
    - name: workers
      port: 8080
      targetPort: workers
