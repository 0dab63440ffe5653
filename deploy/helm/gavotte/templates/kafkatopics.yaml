{{- if .Values.strimzi.enabled }}
{{- $topics := dict }}
{{- range $service := include "gavotte.services" . | fromJson }}
  {{- $namespace := .settings.namespace }}
  {{- $_ := set $topics (printf "%s.catalog" $namespace) (list 1 (dict "cleanup.policy" "compact")) }}
  {{- $bounded := dict "cleanup.policy" "delete" "retention.ms" "86400000" "retention.bytes" "268435456" "segment.bytes" "67108864" }}
  {{- $_ := set $topics (printf "%s.diagnostics" $namespace) (list 1 $bounded) }}
  {{- range .sagas }}
    {{- $partitions := int $service.settings.partitions }}
    {{- $_ := set $topics (printf "%s.saga.%s" $namespace .) (list $partitions (dict "cleanup.policy" "delete" "message.timestamp.type" "LogAppendTime")) }}
    {{- $_ := set $topics (printf "%s.requests.%s" $namespace .) (list $partitions (dict "cleanup.policy" "delete")) }}
    {{- $_ := set $topics (printf "%s.outcomes.%s" $namespace .) (list $partitions (dict "cleanup.policy" "delete")) }}
  {{- end }}
{{- end }}
{{- $replicas := int .Values.strimzi.replicas }}
{{- $safe := dict "unclean.leader.election.enable" "false" "min.insync.replicas" (ternary "2" "1" (ge $replicas 3)) }}
{{- range $name, $topic := $topics }}
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaTopic
metadata:
  name: {{ $name | lower | replace "_" "-" | quote }}
  {{- with $.Values.strimzi.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    strimzi.io/cluster: {{ required "set strimzi.cluster" $.Values.strimzi.cluster | quote }}
  annotations:
    # Deleting this resource deletes the topic, and every saga on it.
    helm.sh/resource-policy: keep
spec:
  topicName: {{ $name | quote }}
  partitions: {{ first $topic }}
  replicas: {{ $replicas }}
  config: {{ merge (last $topic) $safe | toJson }}
{{- end }}
{{- end }}
