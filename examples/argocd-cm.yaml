# Merge this into Argo CD's ConfigMap:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file examples/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.poolwarden.dev_ConnectionPooler: |
    local passing = {
      Paused = "Suspended",
      Applying = "Progressing",
      BudgetShrinking = "Progressing",
      Checking = "Progressing",
      Progressing = "Progressing",
      SwitchingOver = "Progressing",
    }
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Ready" then
          local health = condition.status == "True" and "Healthy" or passing[condition.reason] or "Degraded"
          return {status = health, message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for the operator to see this generation."}
