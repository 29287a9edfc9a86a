{{- $pullSecrets := list }}
{{- range .Values.imagePullSecrets }}
{{- $pullSecrets = append $pullSecrets .name }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "poolwarden.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "poolwarden.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "poolwarden.labels" . | nindent 8 }}
        # Pooler pods stay out of a mesh, and must reach the identity API here.
        sidecar.istio.io/inject: "false"
        istio.io/dataplane-mode: none
      annotations: {{ merge (dict) (.Values.podAnnotations | default dict) (dict "linkerd.io/inject" "disabled") | toJson }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      # A Service named poolwarden would add POOLWARDEN_* variables among the settings.
      enableServiceLinks: false
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "poolwarden.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            - name: POOLWARDEN_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POOLWARDEN_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POOLWARDEN_RELEASE
              value: {{ quote .Release.Name }}
            - name: POOLWARDEN_POOLER_IMAGE
              value: {{ printf "%s:%s" .Values.poolerImage.repository .Values.poolerImage.tag | quote }}
            - name: POOLWARDEN_POOLER_PULL_POLICY
              value: {{ .Values.poolerImage.pullPolicy }}
            - name: POOLWARDEN_POOLER_PULL_SECRETS
              value: {{ toJson $pullSecrets | quote }}
            - name: POOLWARDEN_WATCH_NAMESPACES
              value: {{ toJson .Values.watchNamespaces | quote }}
            - name: POOLWARDEN_VCPU_KINDS
              value: {{ toJson .Values.vcpusFrom.kinds | quote }}
            - name: POOLWARDEN_IDENTITY
              value: {{ quote .Values.identity.enabled }}
            - name: POOLWARDEN_CLUSTER_DOMAIN
              value: {{ quote .Values.clusterDomain }}
            - name: POOLWARDEN_LOG_LEVEL
              value: {{ .Values.log.level }}
            - name: POOLWARDEN_LOG_FORMAT
              value: {{ .Values.log.format }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: identity, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
