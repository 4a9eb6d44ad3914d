# Teaches Argo CD the health of jobtide.sh ScaledJobs and ScaledObjects. It is a patch, so that
# argocd-cm keeps the rest:
#   kubectl --namespace argocd patch configmap argocd-cm --type merge --patch-file deploy/argocd/health.yaml
data:
  resource.customizations.health.jobtide.sh_ScaledJob: &check |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end

    local function health(verdict, condition)
      return {status = verdict, message = condition.message or ""}
    end

    local function holds(kind)
      return conditions[kind] ~= nil and conditions[kind].status == "True"
    end

    local function because(kind, reason)
      return conditions[kind] ~= nil and conditions[kind].reason == reason
    end

    local ready = conditions.Ready
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "waiting for jobtide to see this version"}
    end
    if ready.reason == "WaitingForNamesake" then
      return health("Progressing", ready)
    end
    if ready.status == "False" or ready.reason == "PartialTriggerError" then
      return health("Degraded", ready)
    end
    if because("Canary", "CanaryFailed") then
      return health("Degraded", conditions.Canary)
    end
    if holds("Paused") then
      return health("Suspended", conditions.Paused)
    end
    if ready.status ~= "True" then
      return health("Progressing", ready)
    end
    if conditions.HPAActive ~= nil and conditions.HPAActive.status == "False" then
      -- Not Degraded, since an HPA has no metrics for pods that have only just started.
      return health("Progressing", conditions.HPAActive)
    end
    if because("Limited", "PoolUnavailable") then
      return health("Degraded", conditions.Limited)
    end
    if holds("Backoff") then
      return health("Degraded", conditions.Backoff)
    end
    -- Not Degraded, since the image or the Secret that a pod lacks may be on its way.
    if holds("Stuck") then
      return health("Progressing", conditions.Stuck)
    end
    if because("Canary", "CanaryProving") then
      return health("Progressing", conditions.Canary)
    end
    -- A wait for capacity, or a canary's for its first message, may last for days.
    for _, kind in ipairs({"Canary", "WaitingForCapacity"}) do
      if holds(kind) then
        return health("Healthy", conditions[kind])
      end
    end
    return health("Healthy", ready)
  resource.customizations.health.jobtide.sh_ScaledObject: *check
