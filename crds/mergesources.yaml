# Generated from src/api by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mergesources.config.cmmc.k8s.cash.app
spec:
  group: config.cmmc.k8s.cash.app
  names:
    kind: MergeSource
    plural: mergesources
    singular: mergesource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A selection of fragments that feed one key of a MergeTarget.
        properties:
          spec:
            description: The fragments to select, and where they go.
            properties:
              decryption:
                description: If present, fragments that are SOPS files are decrypted. The target must be a Secret.
                nullable: true
                properties:
                  secretName:
                    description: The Secret, in each fragment's own namespace, whose *.agekey entries are age identities. AWS KMS needs none.
                    type: string
                type: object
              deletionPolicy:
                description: 'What deleting this object does: Revoke (the default) removes its entries, Orphan leaves them.'
                enum:
                - Revoke
                - Orphan
                type: string
              namespaceSelector:
                additionalProperties:
                  type: string
                description: Labels that the object's namespace must have.
                type: object
              selector:
                additionalProperties:
                  type: string
                description: Labels that an object must have. An empty selector selects every object.
                type: object
              source:
                description: Where the fragment is in a selected object.
                properties:
                  data:
                    description: The key that holds the fragment.
                    type: string
                  kind:
                    description: The kind of object to select. The default is ConfigMap. A Secret can feed only a Secret.
                    enum:
                    - ConfigMap
                    - Secret
                    type: string
                type: object
              target:
                description: Where fragments go.
                properties:
                  data:
                    description: The key of the MergeTarget. The default is source.data.
                    type: string
                  name:
                    description: The MergeTarget, as name or namespace/name.
                    type: string
                type: object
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              output:
                description: The selected fragments, concatenated. Left out if they are large or secret.
                type: string
            type: object
        required:
        - spec
        title: MergeSource
        type: object
    served: true
    storage: true
    subresources:
      status: {}
