# IAM login to RDS. Clients keep the password in orders-app, and the pods give the server a token.
apiVersion: poolwarden.dev/v1alpha1
kind: ConnectionPooler
metadata:
  name: orders
spec:
  database:
    host: orders.example.eu-west-1.rds.amazonaws.com
    machineType: db.r6g.2xlarge
    tls:
      caSecret: {name: rds-ca}
  users:
    - secret: {name: orders-app}
      serverPasswordSecret: {name: orders-token}
---
# The job fills this in. Run it once by hand: kubectl create job first-token --from cronjob/orders-token
apiVersion: v1
kind: Secret
metadata:
  name: orders-token
---
# Give this ServiceAccount an IAM role that has rds-db:connect for the database role.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: orders-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orders-token
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [orders-token], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orders-token
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: orders-token}
subjects:
  - {kind: ServiceAccount, name: orders-token}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: orders-token
spec:
  # A token lasts 15 minutes, so one run may fail.
  schedule: "*/5 * * * *"
  concurrencyPolicy: Replace
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: orders-token
          restartPolicy: OnFailure
          securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
          containers:
            - name: renew
              # Any image that has aws and kubectl.
              image: registry.example.com/aws-and-kubectl
              env: [{name: HOME, value: /tmp}]
              securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
              command:
                - sh
                - -ec
                - |
                  token=$(aws rds generate-db-auth-token --port 5432 --username orders \
                    --hostname orders.example.eu-west-1.rds.amazonaws.com)
                  printf '{"stringData": {"password": "%s"}}' "$token" |
                    kubectl patch secret orders-token --patch-file /dev/stdin
