# A ServiceAccount named busy-worker may change one thing: the busy label of the pod that its token
# was issued to. Without this, its Role lets it change the image of any pod in the namespace.
# An administrator applies it once for the cluster. It needs Kubernetes 1.30 or later.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: busy-worker-own-pod
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: from-a-worker
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:busy-worker$')
  variables:
    - {name: old, expression: oldObject.metadata}
    - {name: new, expression: object.metadata}
    - {name: oldLabels, expression: "variables.old.?labels.orValue({})"}
    - {name: newLabels, expression: "variables.new.?labels.orValue({})"}
  validations:
    - message: a worker may change only its own pod
      reason: Forbidden
      expression: >-
        request.userInfo.?extra[?'authentication.kubernetes.io/pod-uid'].orValue([])
        == [variables.old.uid]
    - message: a worker may change only the label jobtide.sh/busy
      reason: Forbidden
      expression: >-
        object.spec == oldObject.spec
        && variables.new.?annotations == variables.old.?annotations
        && variables.new.?finalizers == variables.old.?finalizers
        && variables.new.?ownerReferences == variables.old.?ownerReferences
        && [variables.oldLabels, variables.newLabels].all(labels, labels.all(key,
          key == 'jobtide.sh/busy' || variables.oldLabels[?key] == variables.newLabels[?key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: busy-worker-own-pod
spec:
  policyName: busy-worker-own-pod
  validationActions: [Deny]
