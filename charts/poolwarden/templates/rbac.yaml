{{- define "poolwarden.poolerRules" -}}
- apiGroups: [poolwarden.dev]
  resources: [connectionpoolers]
  verbs: [get, list, watch]
- apiGroups: [poolwarden.dev]
  resources: [connectionpoolers/status]
  verbs: [patch]
# Some clusters ask for this before an owner reference may block deletion.
- apiGroups: [poolwarden.dev]
  resources: [connectionpoolers/finalizers]
  verbs: [update]
- apiGroups: [""]
  resources: [configmaps, secrets, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [networking.k8s.io]
  resources: [networkpolicies]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: ["", events.k8s.io]
  resources: [events]
  verbs: [create]
{{- range .Values.vcpusFrom.kinds }}
- apiGroups: [{{ quote .group }}]
  resources: [{{ quote .plural }}]
  verbs: [get, list, watch]
{{- end }}
{{- end }}

{{- define "poolwarden.ownRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, update]
{{- end }}

{{- define "poolwarden.identityRules" -}}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "poolwarden.metadata" . | nindent 2 }}
{{- include "poolwarden.grant" (dict "root" . "name" "own" "rules" "poolwarden.ownRules" "namespace" .Release.Namespace) }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- include "poolwarden.grant" (dict "root" $ "name" "poolers" "rules" "poolwarden.poolerRules" "namespace" .) }}
{{- end }}
{{- if .Values.identity.enabled }}
{{- include "poolwarden.grant" (dict "root" . "name" "identity" "rules" "poolwarden.identityRules") }}
{{- end }}
