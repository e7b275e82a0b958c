{{- if .Values.metrics.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: &labels
    app.kubernetes.io/name: preemption-planner
    app.kubernetes.io/instance: {{ .Release.Name | quote }}
spec:
  clusterIP: None
  selector: *labels
  ports:
    - {name: metrics, port: {{ int .Values.metrics.port }}}
{{- if .Values.metrics.operator }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: preemption-planner
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
