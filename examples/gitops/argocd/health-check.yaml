# kubectl patch configmap argocd-cm --namespace argocd --patch-file health-check.yaml
data:
  resource.customizations.health.doris-streaming.dev_StreamingJob: |
    if obj.spec.suspend then
      return { status = "Suspended", message = "spec.suspend is set" }
    end

    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator" }
    end

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local stalled = conditions.Stalled or {}
    local ready = conditions.Ready or {}

    if stalled.status == "True" then
      return { status = "Degraded", message = stalled.message }
    end
    if ready.status == "True" then
      return { status = "Healthy", message = ready.message }
    end
    return { status = "Progressing", message = ready.message }
