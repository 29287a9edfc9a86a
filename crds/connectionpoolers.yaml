# Generated from operator/poolwarden/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectionpoolers.poolwarden.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: poolwarden.dev
  scope: Namespaced
  names:
    kind: ConnectionPooler
    plural: connectionpoolers
    singular: connectionpooler
    shortNames:
    - cpool
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.scaling.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      priority: 0
    - name: Pods
      type: integer
      jsonPath: .status.readyReplicas
      priority: 0
    - name: Mode
      type: string
      jsonPath: .spec.pooling.poolMode
      priority: 0
    - name: vCPUs
      type: number
      jsonPath: .status.vcpus
      priority: 0
    - name: Budget
      type: integer
      jsonPath: .status.budget.connections
      priority: 0
    - name: Waiting
      type: integer
      jsonPath: .status.waitingClients
      priority: 0
    - name: Reason
      type: string
      jsonPath: .status.reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Server
      type: string
      jsonPath: .status.server
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    schema:
      openAPIV3Schema:
        description: Pooler pods in front of a PostgreSQL server, sized from its vCPUs and held to a connection budget.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              database:
                properties:
                  host:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be one host name or address, with no port
                      rule: self.matches(r'^([A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$')
                    description: 'The server''s name or address. Changing it switches over: all pods pause, move together
                      and resume.'
                  hosts:
                    items:
                      anyOf:
                      - enum:
                        - one host name or address, with no port
                      - not:
                          not:
                            pattern: ^([A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                      maxLength: 253
                      not:
                        enum:
                        - one host name or address, with no port
                      type: string
                    maxItems: 16
                    minItems: 1
                    type: array
                    description: 'In place of host: a primary and its standbys, in any order. The pods follow the one that
                      takes writes.'
                  port:
                    default: 5432
                    description: The server's port.
                    maximum: 65535
                    minimum: 1
                    type: integer
                  name:
                    default: postgres
                    description: The database that health checks and authQuery log in to.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be a name with no control character
                      rule: self.matches(r'^([^\x00-\x1f\x7f]+)$')
                  vcpus:
                    anyOf:
                    - enum:
                      - a number of CPUs, such as 8, 0.5 or 500m
                    - not:
                        not:
                          pattern: ^([1-9][0-9]{0,2}(\.[0-9]{1,3})?|[1-9][0-9]{3}|0?\.([1-9][0-9]{0,2}|0[1-9][0-9]?|00[1-9])|[1-9][0-9]{0,5}m)$
                    exclusiveMinimum: true
                    maxItems: 0
                    maxProperties: 0
                    maximum: 9999
                    minimum: 0
                    not:
                      enum:
                      - true
                      - false
                      - []
                      - {}
                      - a number of CPUs, such as 8, 0.5 or 500m
                    x-kubernetes-preserve-unknown-fields: true
                    description: 'The server''s vCPUs: 8, "8", 0.5 or "500m". Set exactly one of vcpus, machineType and vcpusFrom.'
                  machineType:
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be a machine type, such as db.r6g.4xlarge
                      rule: self.matches(r'^([A-Za-z0-9][A-Za-z0-9_.-]*)$')
                    description: A Cloud SQL, RDS or Azure machine type, such as db-custom-8-32768, db.r6g.4xlarge or Standard_D8ds_v5.
                  vcpusFrom:
                    properties:
                      pods:
                        properties:
                          matchLabels:
                            additionalProperties:
                              maxLength: 63
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be the value of a label: letters, digits, dashes, dots and underscores'
                                rule: self.matches(r'^([A-Za-z0-9_.-]*)$')
                            default: {}
                            description: Labels that must all be present.
                            maxProperties: 32
                            type: object
                          matchExpressions:
                            default: []
                            description: Requirements that must all hold.
                            items:
                              properties:
                                key:
                                  description: The label.
                                  maxLength: 317
                                  type: string
                                  x-kubernetes-validations:
                                  - message: must be the key of a label, such as example.com/role
                                    rule: self.matches(r'^([A-Za-z0-9][A-Za-z0-9_./-]*)$')
                                operator:
                                  description: How the label relates to values.
                                  enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  type: string
                                values:
                                  default: []
                                  description: The values for In and NotIn.
                                  items:
                                    maxLength: 63
                                    type: string
                                    x-kubernetes-validations:
                                    - message: 'must be the value of a label: letters, digits, dashes, dots and underscores'
                                      rule: self.matches(r'^([A-Za-z0-9_.-]*)$')
                                  maxItems: 64
                                  type: array
                              required:
                              - key
                              - operator
                              type: object
                              x-kubernetes-validations:
                              - rule: (self.operator in ['In', 'NotIn']) == (size(self.values) > 0)
                                message: In and NotIn need values; Exists and DoesNotExist take none
                            maxItems: 32
                            type: array
                        type: object
                        x-kubernetes-validations:
                        - rule: size(self.matchLabels) + size(self.matchExpressions) > 0
                          message: 'an empty selector would match everything: set matchLabels or matchExpressions'
                        description: 'The database''s pods in this namespace. The largest container counts: its CPU limit,
                          else its request.'
                      object:
                        properties:
                          apiVersion:
                            description: The object's apiVersion.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be an apiVersion, such as apps/v1
                              rule: self.matches(r'^(([a-z0-9.-]+/)?v[a-z0-9]+)$')
                          kind:
                            description: The object's kind. The chart's vcpusFrom.kinds must list it.
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: must be a kind, such as ConfigMap
                              rule: self.matches(r'^([A-Za-z][A-Za-z0-9]*)$')
                          name:
                            description: The object's name, in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                              rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                          fieldPath:
                            description: The field that holds a CPU count or a machine type, such as spec.settings.tier.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be a path, such as spec.nodes[0].tier
                              rule: self.matches(r'^(\.?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+|\[[0-9]{1,4}\])*)$')
                        required:
                        - apiVersion
                        - kind
                        - name
                        - fieldPath
                        type: object
                        description: A field of another object, such as a Config Connector, ACK or Crossplane instance.
                    type: object
                    x-kubernetes-validations:
                    - rule: '[has(dyn(self).pods), has(dyn(self).object)].exists_one(x, x)'
                      message: set exactly one of pods, object
                    description: Follows the database as it is resized. A failed lookup keeps the last count.
                  tls:
                    properties:
                      mode:
                        default: verify-full
                        description: As libpq's sslmode.
                        enum:
                        - disable
                        - allow
                        - prefer
                        - require
                        - verify-ca
                        - verify-full
                        type: string
                      caSecret:
                        properties:
                          name:
                            description: The Secret, in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                              rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                          key:
                            default: ca.crt
                            description: The key that holds one or more PEM certificates.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                              rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                        required:
                        - name
                        type: object
                        description: The CA that signs the server's certificate. Without it, the system roots are trusted.
                      certificateSecret:
                        properties:
                          name:
                            description: A Secret in this namespace with tls.crt and tls.key, as cert-manager writes.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                              rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                        required:
                        - name
                        type: object
                        description: A client certificate that the pods show to the server.
                    type: object
                    default:
                      mode: verify-full
                    description: TLS toward the server.
                  sleepAfter:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 0
                    description: 'For a serverless database: with no query for this long, the pods disconnect and stop their
                      health checks until the next client comes. 0 means never.'
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                type: object
                x-kubernetes-validations:
                - rule: '[has(dyn(self).host), has(dyn(self).hosts)].exists_one(x, x)'
                  message: set exactly one of host, hosts
                - rule: '[has(dyn(self).vcpus), has(dyn(self).machineType), has(dyn(self).vcpusFrom)].exists_one(x, x)'
                  message: set exactly one of vcpus, machineType, vcpusFrom
                description: The PostgreSQL server.
              users:
                default: []
                description: Roles that log in with a password from a Secret.
                items:
                  properties:
                    secret:
                      properties:
                        name:
                          description: The Secret, in this namespace.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                            rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                        usernameKey:
                          default: username
                          description: The key that holds the role's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                            rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                        passwordKey:
                          default: password
                          description: The key that holds the role's password.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                            rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                      required:
                      - name
                      type: object
                      description: The role's name and password. The role needs no special right.
                    serverPasswordSecret:
                      properties:
                        name:
                          description: The Secret, in this namespace.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                            rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                        key:
                          default: password
                          description: The key that holds the password or token.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                            rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                      required:
                      - name
                      type: object
                      description: What the pods give the server for this role, such as a cloud token. Clients go on using
                        secret.
                    databases:
                      default: []
                      description: The databases in which minPoolSize keeps this user's pools warm. To limit access, use allowedDatabases.
                      items:
                        anyOf:
                        - enum:
                          - a name with no control character
                        - not:
                            not:
                              pattern: ^([^\x00-\x1f\x7f]+)$
                        maxLength: 63
                        not:
                          enum:
                          - a name with no control character
                        type: string
                      maxItems: 256
                      type: array
                    allowedDatabases:
                      items:
                        anyOf:
                        - enum:
                          - a name with no control character
                        - not:
                            not:
                              pattern: ^([^\x00-\x1f\x7f]+)$
                        maxLength: 63
                        not:
                          enum:
                          - a name with no control character
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                      description: The only database names that this user may ask for. spec.allowedDatabases applies too.
                    maxPoolSize:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                      description: Overrides maxPoolSize of the pooler and of any database for this user.
                    queryTimeout:
                      anyOf:
                      - enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      - not:
                          not:
                            pattern: ^([0-9]{1,6}|([0-9]{1,2}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?)$
                      maxLength: 20
                      maximum: 2147483
                      minLength: 1
                      minimum: 0
                      not:
                        enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      x-kubernetes-int-or-string: true
                      description: Overrides pooling.queryTimeout for this user. 0 means never.
                    idleTransactionTimeout:
                      anyOf:
                      - enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      - not:
                          not:
                            pattern: ^([0-9]{1,6}|([0-9]{1,2}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?)$
                      maxLength: 20
                      maximum: 2147483
                      minLength: 1
                      minimum: 0
                      not:
                        enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      x-kubernetes-int-or-string: true
                      description: Overrides pooling.idleTransactionTimeout for this user. 0 means never.
                    poolMode:
                      enum:
                      - transaction
                      - session
                      type: string
                      description: Overrides the pool mode of the pooler and of any alias for this user.
                    maxServerConnections:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                      description: The most server connections for this user, over all pods. Further clients wait.
                    maxClientConnections:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                      description: The most clients for this user, over all pods. Further clients are refused.
                  required:
                  - secret
                  type: object
                maxItems: 1000
                type: array
              userSelector:
                properties:
                  matchLabels:
                    additionalProperties:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the value of a label: letters, digits, dashes, dots and underscores'
                        rule: self.matches(r'^([A-Za-z0-9_.-]*)$')
                    default: {}
                    description: Labels that must all be present.
                    maxProperties: 32
                    type: object
                  matchExpressions:
                    default: []
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: The label.
                          maxLength: 317
                          type: string
                          x-kubernetes-validations:
                          - message: must be the key of a label, such as example.com/role
                            rule: self.matches(r'^([A-Za-z0-9][A-Za-z0-9_./-]*)$')
                        operator:
                          description: How the label relates to values.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          default: []
                          description: The values for In and NotIn.
                          items:
                            maxLength: 63
                            type: string
                            x-kubernetes-validations:
                            - message: 'must be the value of a label: letters, digits, dashes, dots and underscores'
                              rule: self.matches(r'^([A-Za-z0-9_.-]*)$')
                          maxItems: 64
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    maxItems: 32
                    type: array
                type: object
                x-kubernetes-validations:
                - rule: size(self.matchLabels) + size(self.matchExpressions) > 0
                  message: 'an empty selector would match everything: set matchLabels or matchExpressions'
                description: Every matching Secret in this namespace, with the keys username and password, is a user.
              authQuery:
                properties:
                  secret:
                    properties:
                      name:
                        description: The Secret, in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                          rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                      usernameKey:
                        default: username
                        description: The key that holds the role's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                      passwordKey:
                        default: password
                        description: The key that holds the role's password.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                          rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                    required:
                    - name
                    type: object
                    description: The role that calls the lookup function, which `poolwarden sql` prints. It cannot log in
                      as a client.
                required:
                - secret
                type: object
                description: Lets any role log in, looked up in the database.
              databases:
                default: []
                description: Settings for one database, or another name for it. The server's own databases need no entry.
                items:
                  properties:
                    name:
                      description: The database name that clients ask for.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name with no control character
                        rule: self.matches(r'^([^\x00-\x1f\x7f]+)$')
                    database:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name with no control character
                        rule: self.matches(r'^([^\x00-\x1f\x7f]+)$')
                      description: The database on the server. Defaults to name.
                    host:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be one host name or address, with no port
                        rule: self.matches(r'^([A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$')
                      description: Another server, such as a replica. It has a budget of its own. Defaults to spec.database.host.
                    hosts:
                      items:
                        anyOf:
                        - enum:
                          - one host name or address, with no port
                        - not:
                            not:
                              pattern: ^([A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                        maxLength: 253
                        not:
                          enum:
                          - one host name or address, with no port
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                      description: 'In place of host: replicas to spread clients over. One that is down or lags is skipped.
                        The primary, if it is among them, serves only when no other can.'
                    port:
                      maximum: 65535
                      minimum: 1
                      type: integer
                      description: Defaults to spec.database.port.
                    maxLag:
                      anyOf:
                      - enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      - not:
                          not:
                            pattern: ^([0-9]{1,6}|([0-9]{1,2}h)?([0-9]{1,4}m)?([0-9]{1,6}s)?)$
                      default: 30
                      description: 'With hosts: a standby that is further behind the primary is skipped. 0 means never.'
                      maxLength: 20
                      maximum: 2147483
                      minLength: 1
                      minimum: 0
                      not:
                        enum:
                        - whole seconds, or a time such as 90s, 10m or 1h30m, under 100h
                      x-kubernetes-int-or-string: true
                    fallbackToPrimary:
                      default: false
                      description: 'With hosts: when all of them are down or lag, clients use the primary.'
                      type: boolean
                    poolMode:
                      enum:
                      - transaction
                      - session
                      type: string
                      description: Overrides the pooler's mode.
                    maxPoolSize:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                      description: Overrides pooling.maxPoolSize for this name.
                    minPoolSize:
                      maximum: 1000000
                      minimum: 0
                      type: integer
                      description: Overrides pooling.minPoolSize for this name.
                    maxServerConnections:
                      maximum: 1000000
                      minimum: 1
                      type: integer
                      description: The most server connections for this name, over all users and pods. Further clients wait.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - rule: '!(has(self.host) && has(self.hosts))'
                    message: set host or hosts, not both
                  - rule: '!self.fallbackToPrimary || has(self.hosts)'
                    message: fallbackToPrimary needs hosts
                  - rule: '!has(self.minPoolSize) || !has(self.maxPoolSize) || self.minPoolSize <= self.maxPoolSize'
                    message: minPoolSize must not be above maxPoolSize
                maxItems: 500
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              allowedDatabases:
                items:
                  maxLength: 63
                  type: string
                  x-kubernetes-validations:
                  - message: must be a name with no control character
                    rule: self.matches(r'^([^\x00-\x1f\x7f]+)$')
                maxItems: 1000
                minItems: 1
                type: array
                description: The only database names that clients may ask for, those of spec.databases included. By default,
                  any.
              pooling:
                properties:
                  poolMode:
                    default: transaction
                    description: When a server connection returns to the pool. A connected client keeps the mode that it logged
                      in with.
                    enum:
                    - transaction
                    - session
                    type: string
                  maxPoolSize:
                    default: 50
                    description: The most server connections for each user and database, per pod. The budget may allow fewer.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  minPoolSize:
                    default: 0
                    description: Server connections kept open for each pool that has a client or is listed in users[].databases.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                  maxClientConnections:
                    default: 5000
                    description: The most clients per pod, over both ports. Further clients are refused.
                    maximum: 1000000
                    minimum: 1
                    type: integer
                  maxServerConnectionsPerDatabase:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: The maxServerConnections of each database name that sets none.
                  maxServerConnectionsPerUser:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: The maxServerConnections of each user that sets none.
                  maxPreparedStatements:
                    default: 200
                    description: Prepared statements kept on each server connection. Others are parsed again when they are
                      next used.
                    maximum: 1000000
                    minimum: 0
                    type: integer
                  clientConnectionIdleTimeout:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 0
                    description: Closes a client that is idle outside a transaction for this long. 0 means never.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  serverConnectionIdleTimeout:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 600
                    description: Closes a server connection that is unused for this long. 0 means never.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  queryWaitTimeout:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 120
                    description: Fails a client that waits this long for a server connection. 0 waits for ever.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  queryTimeout:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 0
                    description: Cancels a statement that runs for this long. The client stays connected. 0 means never.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  idleTransactionTimeout:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 0
                    description: Closes a client that is idle inside a transaction for this long, which rolls it back. 0 means
                      never.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  serverLifetime:
                    anyOf:
                    - enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    - not:
                        not:
                          pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                    default: 3600
                    description: Replaces a server connection of this age, between transactions. 0 closes it after each use.
                    maxLength: 20
                    maximum: 2147483
                    minLength: 1
                    minimum: 0
                    not:
                      enum:
                      - whole seconds, or a time such as 90s, 10m or 1h30m
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                      rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                        ? self : self + ''s'') <= duration(''2147483s'')'
                  ignoreStartupParameters:
                    default: []
                    description: Startup parameters to drop. All others are applied.
                    items:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of one parameter
                        rule: self.matches(r'^([A-Za-z_][A-Za-z0-9_.]*)$')
                    maxItems: 64
                    type: array
                  addressInApplicationName:
                    default: false
                    description: Adds the client's address to the application_name that it logs in with, as "web - 10.0.3.7:51234".
                    type: boolean
                  sessionIsolation:
                    default: true
                    description: Resets a server connection when it changes hands, so that no client meets state that the
                      pooler missed.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - rule: self.minPoolSize <= self.maxPoolSize
                  message: minPoolSize must not be above maxPoolSize
                default:
                  poolMode: transaction
                  maxPoolSize: 50
                  minPoolSize: 0
                  maxClientConnections: 5000
                  maxPreparedStatements: 200
                  clientConnectionIdleTimeout: 0
                  serverConnectionIdleTimeout: 600
                  queryWaitTimeout: 120
                  queryTimeout: 0
                  idleTransactionTimeout: 0
                  serverLifetime: 3600
                  ignoreStartupParameters: []
                  addressInApplicationName: false
                  sessionIsolation: true
                description: Pool options, applied per pod as in Cloud SQL.
              budget:
                properties:
                  percent:
                    maximum: 100
                    minimum: 1
                    type: integer
                    description: The share of each server's max_connections, less its reserved slots. 80 when neither field
                      is set.
                  connections:
                    maximum: 1000000
                    minimum: 1
                    type: integer
                    description: A fixed number for each server. It is lowered to what the server allows.
                type: object
                x-kubernetes-validations:
                - rule: '!(has(self.percent) && has(self.connections))'
                  message: set percent or connections, not both
                default: {}
                description: The most connections that all pods together open to each server.
              scaling:
                properties:
                  vcpusPerPooler:
                    default: 4
                    description: pods = floor(vCPUs / vcpusPerPooler).
                    maximum: 256
                    minimum: 1
                    type: integer
                  replicas:
                    default: 1
                    description: What `kubectl scale` and an autoscaler set. It counts only when it is above the vCPU rule
                      and minReplicas.
                    maximum: 256
                    minimum: 1
                    type: integer
                  minReplicas:
                    default: 1
                    description: The fewest pods.
                    maximum: 256
                    minimum: 1
                    type: integer
                  maxReplicas:
                    maximum: 256
                    minimum: 1
                    type: integer
                    description: The most pods.
                type: object
                x-kubernetes-validations:
                - rule: '!has(self.maxReplicas) || self.minReplicas <= self.maxReplicas'
                  message: minReplicas must not be above maxReplicas
                default:
                  vcpusPerPooler: 4
                  replicas: 1
                  minReplicas: 1
                description: How many pods run.
              tls:
                properties:
                  mode:
                    default: require
                    description: Whether clients on 6432 must use TLS.
                    enum:
                    - require
                    - allow
                    type: string
                  certificateSecret:
                    properties:
                      name:
                        description: A Secret in this namespace with tls.crt and tls.key, as cert-manager writes.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                          rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                    required:
                    - name
                    type: object
                    description: Your own certificate for 6432, in place of the one that the operator issues. Its ca.crt is
                      published.
                  extraNames:
                    default: []
                    description: More names or addresses for the operator's certificate, such as a load balancer's.
                    items:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be one host name or address, with no port
                        rule: self.matches(r'^([A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$')
                    maxItems: 32
                    type: array
                type: object
                default:
                  mode: require
                  extraNames: []
                description: TLS toward clients on 6432.
              identity:
                properties:
                  roles:
                    default: []
                    description: ServiceAccounts that log in with no password.
                    items:
                      properties:
                        serviceAccount:
                          description: A ServiceAccount in this namespace. It also needs the verb connect on this pooler.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                            rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                        secret:
                          properties:
                            name:
                              description: The Secret, in this namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                                rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                            usernameKey:
                              default: username
                              description: The key that holds the role's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                                rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                            passwordKey:
                              default: password
                              description: The key that holds the role's password.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: 'must be a key of a Secret: letters, digits, dashes, dots and underscores'
                                rule: self.matches(r'^([A-Za-z0-9_.-]+)$')
                          required:
                          - name
                          type: object
                          description: The role that it logs in as, and the password that only the pooler uses.
                      required:
                      - serviceAccount
                      - secret
                      type: object
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-map-keys:
                    - serviceAccount
                    x-kubernetes-list-type: map
                  tokenLogin:
                    default: false
                    description: Also accepts a ServiceAccount token as the password of these roles on 6432, over TLS.
                    type: boolean
                type: object
                default:
                  roles: []
                  tokenLogin: false
                description: Login as a ServiceAccount.
              clients:
                default: []
                description: The applications that connect. ClientsFit says whether they fit the client limits with one pod
                  down.
                items:
                  properties:
                    name:
                      description: A name for messages.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                        rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                    containers:
                      maximum: 1000000
                      minimum: 0
                      type: integer
                      description: The most containers that run at once.
                    deployment:
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: 'must be the name of an object: lower-case letters, digits, dashes and dots'
                        rule: self.matches(r'^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)$')
                      description: A Deployment in this namespace. Its replicas count, or its autoscaler's maximum.
                    workers:
                      default: 1
                      description: Processes in each container, each with a pool of its own.
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    poolSize:
                      default: 5
                      description: SQLAlchemy's pool_size, or the size of another driver's pool.
                      maximum: 1000000
                      minimum: 1
                      type: integer
                    maxOverflow:
                      default: 10
                      description: SQLAlchemy's max_overflow. 0 for a pool of fixed size.
                      maximum: 1000000
                      minimum: 0
                      type: integer
                    user:
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a name with no control character
                        rule: self.matches(r'^([^\x00-\x1f\x7f]+)$')
                      description: The role that it logs in as, to check that user's maxClientConnections too.
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - rule: '[has(dyn(self).containers), has(dyn(self).deployment)].exists_one(x, x)'
                    message: set exactly one of containers, deployment
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              log:
                properties:
                  level:
                    enum:
                    - debug
                    - info
                    - warning
                    - error
                    type: string
                    description: How much the pods log. Defaults to the chart's log.level.
                  connections:
                    default: false
                    description: Logs each login and disconnection, with user, database, address and identity, at any level.
                    type: boolean
                type: object
                default:
                  connections: false
                description: What the pods log.
              drainTimeout:
                anyOf:
                - enum:
                  - whole seconds, or a time such as 90s, 10m or 1h30m
                - not:
                    not:
                      pattern: ^(?:([0-9]{1,7})|(?:([0-9]{1,4})h)?(?:([0-9]{1,6})m)?(?:([0-9]{1,7})s)?)$
                default: 60
                description: How long a transaction may run on once its pod is stopping or its user or alias is removed.
                maxLength: 20
                maximum: 2147483
                minLength: 1
                minimum: 0
                not:
                  enum:
                  - whole seconds, or a time such as 90s, 10m or 1h30m
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be whole seconds, or a time such as 90s, 10m or 1h30m, of at most 2147483 seconds
                  rule: 'type(self) == int || duration(self.endsWith(''s'') || self.endsWith(''m'') || self.endsWith(''h'')
                    ? self : self + ''s'') <= duration(''2147483s'')'
              podTemplate:
                x-kubernetes-preserve-unknown-fields: true
                default: {}
                description: Merged over the pod template, with the merge keys of `kubectl patch`. The container is named
                  pooler.
                type: object
              services:
                properties:
                  direct:
                    properties:
                      type:
                        default: ClusterIP
                        description: The Service's type.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                      extraPorts:
                        default: []
                        description: More ports of the Service that lead to the same place, such as 5432.
                        items:
                          maximum: 65535
                          minimum: 1
                          type: integer
                        maxItems: 8
                        type: array
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        default: {}
                        description: Annotations of the Service, such as those for an internal load balancer.
                        maxProperties: 64
                        type: object
                      loadBalancerSourceRanges:
                        default: []
                        description: The address ranges that a load balancer admits.
                        items:
                          maxLength: 49
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                    default:
                      type: ClusterIP
                      extraPorts: []
                      annotations: {}
                      loadBalancerSourceRanges: []
                    description: The Service NAME, on 6432.
                  proxy:
                    properties:
                      type:
                        default: ClusterIP
                        description: The Service's type.
                        enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                        type: string
                      extraPorts:
                        default: []
                        description: More ports of the Service that lead to the same place, such as 5432.
                        items:
                          maximum: 65535
                          minimum: 1
                          type: integer
                        maxItems: 8
                        type: array
                      annotations:
                        additionalProperties:
                          maxLength: 4096
                          type: string
                        default: {}
                        description: Annotations of the Service, such as those for an internal load balancer.
                        maxProperties: 64
                        type: object
                      loadBalancerSourceRanges:
                        default: []
                        description: The address ranges that a load balancer admits.
                        items:
                          maxLength: 49
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                    default:
                      type: ClusterIP
                      extraPorts: []
                      annotations: {}
                      loadBalancerSourceRanges: []
                    description: The Service NAME-proxy, on 3307.
                type: object
                default:
                  direct:
                    type: ClusterIP
                    extraPorts: []
                    annotations: {}
                    loadBalancerSourceRanges: []
                  proxy:
                    type: ClusterIP
                    extraPorts: []
                    annotations: {}
                    loadBalancerSourceRanges: []
                description: The two Services.
              networkPolicy:
                properties:
                  clients:
                    default:
                    - podSelector: {}
                    description: Who may reach 6432 and 3307, as the `from` of a NetworkPolicy. By default, this namespace.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                  monitoring:
                    default: []
                    description: Who may read metrics, in the same form.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                      type: object
                    maxItems: 64
                    type: array
                type: object
                description: When set, a NetworkPolicy admits only these peers, the operator and the pooler's own pods.
            required:
            - database
            type: object
            x-kubernetes-validations:
            - rule: size(self.users) > 0 || has(self.userSelector) || has(self.authQuery) || size(self.identity.roles) > 0
              message: 'nobody could log in: set users, userSelector, authQuery or identity.roles'
            description: What is wanted.
          status:
            properties:
              observedGeneration:
                default: -1
                description: The generation that this status describes.
                type: integer
              reason:
                type: string
                description: The reason of Ready or, while the pooler is ready, of the first condition that needs attention.
              message:
                type: string
                description: The message of that condition.
              waitingClients:
                type: integer
                description: The most clients that have lately waited a second or more for a server connection.
              server:
                type: string
                description: The host and port of spec.database that the pods are to use.
              selector:
                type: string
                description: Selects the pods, for an autoscaler.
              vcpus:
                type: number
                description: The database's vCPUs, as last known.
              replicas:
                type: integer
                description: The pods that should run.
              readyReplicas:
                type: integer
                description: The pods that serve.
              revision:
                type: string
                description: The configuration that pods should run.
              budget:
                properties:
                  server:
                    description: The server's host and port.
                    type: string
                  maxConnections:
                    description: The server's max_connections.
                    type: integer
                  reserved:
                    description: The slots that the server reserves.
                    type: integer
                  connections:
                    description: 'The budget: the most that all pods together open.'
                    type: integer
                  inUse:
                    description: Connections open now, health checks included. This and the figures below lag by up to 10
                      seconds.
                    type: integer
                  granted:
                    default: 0
                    description: The part of the budget that the pods may open now.
                    type: integer
                  partners:
                    default: []
                    description: The other poolers of this namespace that share the server's budget.
                    items:
                      properties:
                        name:
                          description: A pooler of this namespace.
                          type: string
                        granted:
                          description: What its pods may open now.
                          type: integer
                      required:
                      - name
                      - granted
                      type: object
                    type: array
                  grantedElsewhere:
                    default: 0
                    description: What the poolers of other namespaces may open now.
                    type: integer
                  outsiders:
                    default: 0
                    description: Connections that are no pooler's of this operator.
                    type: integer
                  others:
                    default: []
                    description: The same for each other server that spec.databases names.
                    items:
                      properties:
                        server:
                          description: The server's host and port.
                          type: string
                        maxConnections:
                          description: The server's max_connections.
                          type: integer
                        reserved:
                          description: The slots that the server reserves.
                          type: integer
                        connections:
                          description: 'The budget: the most that all pods together open.'
                          type: integer
                        inUse:
                          description: Connections open now, health checks included. This and the figures below lag by up
                            to 10 seconds.
                          type: integer
                        granted:
                          default: 0
                          description: The part of the budget that the pods may open now.
                          type: integer
                        partners:
                          default: []
                          description: The other poolers of this namespace that share the server's budget.
                          items:
                            properties:
                              name:
                                description: A pooler of this namespace.
                                type: string
                              granted:
                                description: What its pods may open now.
                                type: integer
                            required:
                            - name
                            - granted
                            type: object
                          type: array
                        grantedElsewhere:
                          default: 0
                          description: What the poolers of other namespaces may open now.
                          type: integer
                        outsiders:
                          default: 0
                          description: Connections that are no pooler's of this operator.
                          type: integer
                      required:
                      - server
                      - maxConnections
                      - reserved
                      - connections
                      - inUse
                      type: object
                    type: array
                required:
                - server
                - maxConnections
                - reserved
                - connections
                - inUse
                type: object
                description: The budget on spec.database, once a pod has read the server's limit.
              conditions:
                default: []
                description: Ready, Reconciling, Stalled, DatabaseReachable, UsersValid, ConfigApplied, BudgetSufficient,
                  Saturated, Sized, Paused, PodsStable and, with spec.clients, ClientsFit.
                items:
                  properties:
                    type:
                      description: What the condition is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    message:
                      description: The cause, and the field or command that mends it.
                      type: string
                    observedGeneration:
                      description: The generation that it describes.
                      type: integer
                    lastTransitionTime:
                      description: When status last changed.
                      format: date-time
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
            default:
              observedGeneration: -1
            description: What is so.
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,55}[a-z0-9])?$')
          message: 'metadata.name must suit a Service: at most 57 lower-case letters, digits and dashes, a letter first'
