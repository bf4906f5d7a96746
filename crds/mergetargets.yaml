# Generated from src/api by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mergetargets.config.cmmc.k8s.cash.app
spec:
  group: config.cmmc.k8s.cash.app
  names:
    kind: MergeTarget
    plural: mergetargets
    singular: mergetarget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.target
      name: Target
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary.status
      name: Status
      type: string
    - jsonPath: .status.summary.validation
      name: Validation
      type: string
    - jsonPath: .status.conditions[?(@.type=="Synced")].status
      name: Synced
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: An object that mergegate writes by merging fragments.
        properties:
          spec:
            description: The object that fragments are merged into, and the rules that they must pass.
            properties:
              accessEntries:
                description: For aws-auth, with the server's --eks-cluster. Observe reads EKS access entries, Mirror writes them too, and Only moves mappings out of aws-auth into them. If it is absent, EKS is never called.
                enum:
                - Observe
                - Mirror
                - Only
                type: string
              data:
                additionalProperties:
                  properties:
                    forceInit:
                      description: 'With Text, Yaml or HelmValues: init replaces, for good, what the key held before it was first merged into.'
                      type: boolean
                    format:
                      description: How fragments are read and merged. The default depends on the target and the key.
                      enum:
                      - AwsAuthRoles
                      - AwsAuthUsers
                      - AwsAuthAccounts
                      - SecretObjects
                      - Yaml
                      - HelmValues
                      - Lines
                      - Text
                      - null
                      nullable: true
                      type: string
                    init:
                      description: The starting content, used where the key did not exist.
                      type: string
                    jsonSchema:
                      description: A JSON Schema for the merged value, as JSON or YAML text. It applies on top of the format.
                      type: string
                    tenantSchema:
                      description: A JSON Schema for each fragment outside the trusted namespaces. {namespace} in its strings is that fragment's namespace.
                      type: string
                  type: object
                description: The keys of the target to merge into.
                type: object
              deletionPolicy:
                description: 'What deleting this object does: Revoke (the default) removes its entries, Orphan leaves them.'
                enum:
                - Revoke
                - Orphan
                type: string
              enforcement:
                description: Deny (the default) refuses a bad fragment. Warn admits it with warnings and still does not merge it.
                enum:
                - Deny
                - Warn
                type: string
              kind:
                description: The kind of the target. The default is ConfigMap.
                enum:
                - ConfigMap
                - Secret
                - SecretProviderClass
                type: string
              labels:
                additionalProperties:
                  type: string
                description: Labels to put on the target.
                type: object
              policy:
                description: Who may grant what.
                properties:
                  adoptArns:
                    description: Principals whose foreign entries are taken over by a fragment that repeats them.
                    items:
                      type: string
                    type: array
                  allowedAccounts:
                    description: AWS accounts whose principals tenants may map. An absent list allows all.
                    items:
                      type: string
                    nullable: true
                    type: array
                  allowedArns:
                    description: Principals that tenants may map, as patterns that ignore case and role paths.
                    items:
                      type: string
                    nullable: true
                    type: array
                  allowedGroups:
                    description: Groups that tenants may grant. * is any text and {namespace} is the fragment's namespace.
                    items:
                      type: string
                    nullable: true
                    type: array
                  allowedUsernames:
                    description: Usernames that tenants may give, as patterns.
                    items:
                      type: string
                    nullable: true
                    type: array
                  bindings:
                    description: 'What to do when RBAC makes a tenant''s username or group an admin, or binds it outside its team: Warn (the default), Deny or Ignore.'
                    enum:
                    - Ignore
                    - Warn
                    - Deny
                    type: string
                  deniedArns:
                    description: Principals whose merged entries are removed at once, and that no fragment may add.
                    items:
                      type: string
                    type: array
                  maxBytesPerNamespace:
                    description: How many bytes of the target one tenant namespace may fill. The default for aws-auth is 65536.
                    format: uint32
                    minimum: 0
                    nullable: true
                    type: integer
                  mode:
                    description: Enforce (the default) refuses what is new, and keeps what is live. Revoke also takes away live entries that the lists or teams forbid. Audit merges what the lists, teams and bindings would refuse, and reports it; under bindings Deny it still refuses a new admin.
                    enum:
                    - Audit
                    - Enforce
                    - Revoke
                    type: string
                  protectedArns:
                    description: Principals whose entries are never revoked and cannot be removed by a direct write.
                    items:
                      type: string
                    type: array
                  sharedArns:
                    description: Principals that many fragments may map. Their groups are united and a trusted fragment gives the username.
                    items:
                      type: string
                    type: array
                  teams:
                    description: What each team may use besides the allowed lists, and no other tenant may.
                    items:
                      properties:
                        accounts:
                          description: Adds to allowedAccounts.
                          items:
                            type: string
                          type: array
                        arns:
                          description: Adds to allowedArns, and reserves these principals for the team.
                          items:
                            type: string
                          type: array
                        groups:
                          description: Adds to allowedGroups, and reserves these groups for the team.
                          items:
                            type: string
                          type: array
                        maxLifetime:
                          description: A fragment with an entry that needs this team must expire within this time, such as 8h or 30d. If the team lists principals, its groups and usernames are for those alone, and it may add groups to their mappings in any namespace.
                          nullable: true
                          type: string
                        name:
                          description: What messages call the team.
                          type: string
                        namespaces:
                          description: The team's namespaces, as names or patterns. A namespace may be in several teams.
                          items:
                            type: string
                          type: array
                        permissionSets:
                          description: The exact names of Identity Center permission sets. Their roles are allowed and reserved as those in arns are.
                          items:
                            type: string
                          type: array
                        usernames:
                          description: Adds to allowedUsernames, and reserves these usernames for the team.
                          items:
                            type: string
                          type: array
                      type: object
                    type: array
                  trustedNamespaces:
                    description: Namespaces whose fragments are free of the tenant rules. The default is the target's namespace.
                    items:
                      type: string
                    nullable: true
                    type: array
                type: object
              secretProviderClass:
                description: 'With kind SecretProviderClass: all of the class but its objects.'
                nullable: true
                properties:
                  parameters:
                    additionalProperties:
                      type: string
                    description: Parameters to set and keep. Any others in the class are left alone.
                    type: object
                  provider:
                    description: azure, aws, gcp or vault.
                    type: string
                type: object
              suspend:
                description: Validate and report, but write nothing.
                type: boolean
              target:
                description: The object to write, as namespace/name. A bare name means this object's namespace.
                type: string
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              data:
                additionalProperties:
                  properties:
                    init:
                      description: The key's content before the takeover, or the spec's init. Left out if it is large or secret.
                      type: string
                    newlyCreated:
                      description: YES if the key did not exist.
                      type: string
                  type: object
                description: How each key was found.
                type: object
              newlyCreated:
                description: YES if the target was created for this object, NO if it was already there.
                type: string
              notes:
                description: What else a person should know, such as an orphan, or a vital entry that was not revoked.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              record:
                description: The Secret, in the server's namespace, that records what this object owns.
                type: string
              rejected:
                description: The fragments that are not merged in full, and why.
                items:
                  properties:
                    code:
                      description: The code of the first finding.
                      type: string
                    key:
                      description: The fragment's key.
                      type: string
                    message:
                      description: The findings.
                      type: string
                    object:
                      description: The fragment's object, as namespace/name.
                      type: string
                  required:
                  - code
                  - key
                  - message
                  - object
                  type: object
                type: array
              remaining:
                description: The access that was ended and is still in effect.
                items:
                  properties:
                    message:
                      description: What remains, and the way to end it.
                      type: string
                    principal:
                      description: The ARN that can still log in, or the line that still counts.
                      type: string
                    reason:
                      description: denied, foreign, orphan or pending.
                      type: string
                    store:
                      description: aws-auth, accessEntries or lines.
                      type: string
                  required:
                  - message
                  - principal
                  - reason
                  - store
                  type: object
                type: array
              summary:
                description: The conditions in a few words, for kubectl get.
                properties:
                  status:
                    description: The condition Ready.
                    type: string
                  validation:
                    description: The condition cmmc/Validation.
                    type: string
                type: object
            type: object
        required:
        - spec
        title: MergeTarget
        type: object
    served: true
    storage: true
    subresources:
      status: {}
