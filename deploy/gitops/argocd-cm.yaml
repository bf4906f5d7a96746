# A patch for Argo CD's own ConfigMap:
#   kubectl patch -n argocd configmap argocd-cm --patch-file deploy/gitops/argocd-cm.yaml
# It reads Synced and not Ready, which one tenant's rejected fragment turns Unknown.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.config.cmmc.k8s.cash.app_MergeTarget: |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Synced" then
          if condition.status == "True" then
            return {status = "Healthy", message = condition.message}
          end
          if condition.reason == "suspended" then
            return {status = "Suspended", message = condition.message}
          end
          return {status = "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for mergegate"}
