# Made from src/api by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: streamingjobs.doris-streaming.dev
spec:
  group: doris-streaming.dev
  scope: Namespaced
  names:
    kind: StreamingJob
    plural: streamingjobs
    singular: streamingjob
    shortNames:
      - sjob
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Phase
          type: string
          jsonPath: .status.phase
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Lag
          type: integer
          jsonPath: .status.lagSeconds
          description: In seconds.
        - name: Rows
          type: integer
          jsonPath: .status.loadStatistic.scannedRows
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Offset
          type: string
          jsonPath: .status.currentOffset
          priority: 1
        - name: Message
          type: string
          jsonPath: .status.errorMsg
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: Loads a database or a bucket into Apache Doris, continuously.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required:
                - source
                - target
              properties:
                comment:
                  description: A free-form description of the job.
                  type: string
                suspend:
                  description: Stops the worker and keeps the offset. Meanwhile a slot retains
                    WAL, and binlogs expire.
                  type: boolean
                  default: false
                deletionPolicy:
                  description: Whether deleting the job drops the slot and publication that it
                    created. Data in Doris is always kept.
                  type: string
                  enum:
                    - Delete
                    - Orphan
                  default: Delete
                properties:
                  description: Doris's job properties.
                  type: object
                  properties:
                    maxInterval:
                      description: Seconds between polls of an idle source.
                      type: integer
                      minimum: 1
                      default: 10
                    flushInterval:
                      description: Seconds after which a partial batch is flushed.
                      type: number
                      minimum: 0.01
                      default: 1
                    driftDetection:
                      description: What a mirror does when its background comparison finds drift.
                        Unset means `repair`.
                      type: string
                      enum:
                        - repair
                        - report
                        - disabled
                    computeGroup:
                      description: The compute group, where storage is decoupled.
                      type: string
                      minLength: 1
                    session:
                      description: Session variables of the INSERT. Only with `sql`.
                      type: object
                      additionalProperties:
                        type: string
                    offset:
                      description: 'JSON text. For S3, `{"fileName":…}`: only later keys are loaded.
                        For MySQL and PostgreSQL it is rejected at creation;
                        later, each new value repositions the job once.'
                      type: string
                      minLength: 1
                      pattern: ^\s*\{
                    s3:
                      description: The size of an S3 batch.
                      type: object
                      properties:
                        maxBatchFiles:
                          description: The file count at which a batch ends.
                          type: integer
                          minimum: 1
                          default: 256
                        maxBatchBytes:
                          description: The size in bytes at which a batch ends.
                          type: integer
                          minimum: 104857600
                          maximum: 10737418240
                          default: 10737418240
                      additionalProperties: true
                      default: {}
                  additionalProperties: true
                  default: {}
                source:
                  description: Exactly one of `mysql`, `postgres` and `s3`. The kind cannot be
                    edited.
                  type: object
                  properties:
                    mysql:
                      description: A MySQL or MariaDB database.
                      type: object
                      required:
                        - jdbcUrl
                        - user
                        - database
                      properties:
                        jdbcUrl:
                          description: The server's URL, such as `jdbc:mysql://host:3306` or
                            `jdbc:postgresql://host:5432/shop`.
                          type: string
                          minLength: 1
                        driverUrl:
                          description: "Accepted and unused: no JDBC driver is needed."
                          type: string
                        driverClass:
                          description: "Accepted and unused: no JDBC driver is needed."
                          type: string
                        user:
                          description: The user that reads the tables and the binlog or WAL.
                          type: string
                          minLength: 1
                        passwordSecretRef:
                          description: The Secret key that contains the user's password. If unset, the
                            password is empty.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              description: The object's name, in the job's namespace.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            key:
                              description: The key that contains the value.
                              type: string
                              pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          additionalProperties: true
                        database:
                          description: The database to read. Cannot be edited.
                          type: string
                          minLength: 1
                        table:
                          description: The one table that `cdc_stream()` reads. Only with `sql`. Cannot be
                            edited.
                          type: string
                          minLength: 1
                        includeDeleteSign:
                          description: Adds the column `__DORIS_DELETE_SIGN__` to `cdc_stream()`. Only
                            with `sql`.
                          type: boolean
                        includeTables:
                          description: The tables to mirror. By default, all of them.
                          type: array
                          maxItems: 2000
                          items:
                            type: string
                            minLength: 1
                        excludeTables:
                          description: Tables not to mirror, unless `includeTables` names any. In
                            PostgreSQL, also the inheritance children that the
                            job may omit.
                          type: array
                          items:
                            type: string
                            minLength: 1
                        tables:
                          description: Per-table settings, by source table name.
                          type: object
                          additionalProperties:
                            type: object
                            properties:
                              targetTable:
                                description: The table's name in Doris. By default, the same name.
                                type: string
                                minLength: 1
                              excludeColumns:
                                description: Columns to exclude. Key columns cannot be excluded.
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                            additionalProperties: true
                        offset:
                          description: "Where a new job starts: `initial` (snapshot, then changes),
                            `snapshot` (snapshot only), `latest` (changes only),
                            `earliest` (MySQL only), or a position as JSON
                            text."
                          type: string
                          minLength: 1
                          default: latest
                          pattern: ^((?i:initial|snapshot|latest|earliest)$|\s*\{)
                        snapshotSplitSize:
                          description: Rows that one snapshot query reads.
                          type: integer
                          minimum: 1
                          default: 8096
                        snapshotParallelism:
                          description: The number of concurrent snapshot queries.
                          type: integer
                          minimum: 1
                          default: 1
                        skipSnapshotBackfill:
                          description: When false, a row never reverts to an older version during a
                            snapshot. Unset means true for a mirror and false
                            for `cdc_stream()`.
                          type: boolean
                        schemaChangeBehavior:
                          description: "`evolve` applies source schema changes; `stop` stalls the job at a
                            schema change."
                          type: string
                          enum:
                            - evolve
                            - stop
                          default: evolve
                        sslMode:
                          description: TLS to the source. If unset, the JDBC URL's parameters and
                            `sslRootcert` determine it; without those,
                            `disable`.
                          type: string
                          enum:
                            - disable
                            - require
                            - verify-ca
                            - verify-full
                        sslRootcert:
                          description: The CA certificates to trust, as PEM. Required for `verify-ca`.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                          additionalProperties: true
                          oneOf:
                            - required:
                                - secretKeyRef
                            - required:
                                - configMapKeyRef
                        serverId:
                          description: The reader's server ID, such as `5400`, or a range such as
                            `5400-5408` that is at least `snapshotParallelism`
                            wide. By default it derives from the job's UID.
                          x-kubernetes-int-or-string: true
                          minimum: 1
                          pattern: ^\d+(-\d+)?$
                      additionalProperties: true
                      allOf:
                        - anyOf:
                            - required:
                                - sslRootcert
                            - not:
                                required:
                                  - sslMode
                                properties:
                                  sslMode:
                                    enum:
                                      - verify-ca
                    postgres:
                      description: A schema of a PostgreSQL database.
                      type: object
                      required:
                        - jdbcUrl
                        - user
                        - database
                        - schema
                      properties:
                        jdbcUrl:
                          description: The server's URL, such as `jdbc:mysql://host:3306` or
                            `jdbc:postgresql://host:5432/shop`.
                          type: string
                          minLength: 1
                        driverUrl:
                          description: "Accepted and unused: no JDBC driver is needed."
                          type: string
                        driverClass:
                          description: "Accepted and unused: no JDBC driver is needed."
                          type: string
                        user:
                          description: The user that reads the tables and the binlog or WAL.
                          type: string
                          minLength: 1
                        passwordSecretRef:
                          description: The Secret key that contains the user's password. If unset, the
                            password is empty.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              description: The object's name, in the job's namespace.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            key:
                              description: The key that contains the value.
                              type: string
                              pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          additionalProperties: true
                        database:
                          description: The database to read. Cannot be edited.
                          type: string
                          minLength: 1
                        table:
                          description: The one table that `cdc_stream()` reads. Only with `sql`. Cannot be
                            edited.
                          type: string
                          minLength: 1
                        includeDeleteSign:
                          description: Adds the column `__DORIS_DELETE_SIGN__` to `cdc_stream()`. Only
                            with `sql`.
                          type: boolean
                        includeTables:
                          description: The tables to mirror. By default, all of them.
                          type: array
                          maxItems: 2000
                          items:
                            type: string
                            minLength: 1
                        excludeTables:
                          description: Tables not to mirror, unless `includeTables` names any. In
                            PostgreSQL, also the inheritance children that the
                            job may omit.
                          type: array
                          items:
                            type: string
                            minLength: 1
                        tables:
                          description: Per-table settings, by source table name.
                          type: object
                          additionalProperties:
                            type: object
                            properties:
                              targetTable:
                                description: The table's name in Doris. By default, the same name.
                                type: string
                                minLength: 1
                              excludeColumns:
                                description: Columns to exclude. Key columns cannot be excluded.
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                            additionalProperties: true
                        offset:
                          description: "Where a new job starts: `initial` (snapshot, then changes),
                            `snapshot` (snapshot only), `latest` (changes only),
                            `earliest` (MySQL only), or a position as JSON
                            text."
                          type: string
                          minLength: 1
                          default: latest
                          pattern: ^((?i:initial|snapshot|latest)$|\s*\{)
                        snapshotSplitSize:
                          description: Rows that one snapshot query reads.
                          type: integer
                          minimum: 1
                          default: 8096
                        snapshotParallelism:
                          description: The number of concurrent snapshot queries.
                          type: integer
                          minimum: 1
                          default: 1
                        skipSnapshotBackfill:
                          description: When false, a row never reverts to an older version during a
                            snapshot. Unset means true for a mirror and false
                            for `cdc_stream()`.
                          type: boolean
                        schemaChangeBehavior:
                          description: "`evolve` applies source schema changes; `stop` stalls the job at a
                            schema change."
                          type: string
                          enum:
                            - evolve
                            - stop
                          default: evolve
                        sslMode:
                          description: TLS to the source. If unset, the JDBC URL's parameters and
                            `sslRootcert` determine it; without those,
                            `disable`.
                          type: string
                          enum:
                            - disable
                            - require
                            - verify-ca
                            - verify-full
                        sslRootcert:
                          description: The CA certificates to trust, as PEM. Required for `verify-ca`.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                          additionalProperties: true
                          oneOf:
                            - required:
                                - secretKeyRef
                            - required:
                                - configMapKeyRef
                        schema:
                          description: The schema to read. Cannot be edited.
                          type: string
                          minLength: 1
                        slotName:
                          description: A user-managed replication slot. By default the job creates and
                            drops its own. Cannot be edited.
                          type: string
                          pattern: ^[a-z_][a-z0-9_]{0,62}$
                        publicationName:
                          description: A user-managed publication that covers every table. By default the
                            job creates and drops its own. Cannot be edited.
                          type: string
                          pattern: ^[a-z_][a-z0-9_]{0,62}$
                      additionalProperties: true
                      allOf:
                        - anyOf:
                            - required:
                                - sslRootcert
                            - not:
                                required:
                                  - sslMode
                                properties:
                                  sslMode:
                                    enum:
                                      - verify-ca
                    s3:
                      description: Files in an S3 bucket. Needs `sql`.
                      type: object
                      required:
                        - uri
                        - format
                      properties:
                        uri:
                          description: The files, as a glob such as `s3://bucket/demo/*.csv`. Cannot be
                            edited.
                          type: string
                          minLength: 1
                        endpoint:
                          description: The object store's URL. Doris must be able to reach it too.
                          type: string
                          minLength: 1
                        region:
                          description: The bucket's region.
                          type: string
                          minLength: 1
                        usePathStyle:
                          description: Puts the bucket in the path instead of the host name, as MinIO
                            requires.
                          type: boolean
                          default: false
                        accessKeySecretRef:
                          description: The Secret key of the access key ID.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              description: The object's name, in the job's namespace.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            key:
                              description: The key that contains the value.
                              type: string
                              pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          additionalProperties: true
                        secretKeySecretRef:
                          description: The Secret key of the secret access key.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              description: The object's name, in the job's namespace.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            key:
                              description: The key that contains the value.
                              type: string
                              pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          additionalProperties: true
                        sessionTokenSecretRef:
                          description: The Secret key of a session token.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              description: The object's name, in the job's namespace.
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                            key:
                              description: The key that contains the value.
                              type: string
                              pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                          additionalProperties: true
                        format:
                          description: A format of `S3()`, such as `csv`, `json`, `parquet` or `orc`.
                          type: string
                          minLength: 1
                        options:
                          description: Any other property of `S3()`, passed on to Doris.
                          type: object
                          additionalProperties:
                            type: string
                      additionalProperties: true
                      allOf:
                        - anyOf:
                            - required:
                                - secretKeySecretRef
                            - not:
                                required:
                                  - accessKeySecretRef
                        - anyOf:
                            - required:
                                - accessKeySecretRef
                            - not:
                                required:
                                  - secretKeySecretRef
                  additionalProperties: true
                  oneOf:
                    - required:
                        - mysql
                    - required:
                        - postgres
                    - required:
                        - s3
                sql:
                  description: "Selects the TVF mode: `INSERT INTO … SELECT … FROM S3()` or `FROM
                    cdc_stream()`, whose properties come from `source`. Its
                    target table cannot be edited."
                  type: string
                  minLength: 1
                target:
                  description: The Doris cluster.
                  type: object
                  required:
                    - url
                    - user
                  properties:
                    url:
                      description: A frontend's HTTP address, such as `http://doris-fe:8030`.
                      type: string
                      pattern: ^https?:\/\/[^\s/@?#]+\/?$
                    queryPort:
                      description: The frontend's MySQL protocol port.
                      type: integer
                      minimum: 1
                      maximum: 65535
                      default: 9030
                    user:
                      description: The Doris user that loads.
                      type: string
                      minLength: 1
                    passwordSecretRef:
                      description: The Secret key that contains the user's password. If unset, the
                        password is empty.
                      type: object
                      required:
                        - name
                        - key
                      properties:
                        name:
                          description: The object's name, in the job's namespace.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        key:
                          description: The key that contains the value.
                          type: string
                          pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                      additionalProperties: true
                    database:
                      description: The database of the mirrored tables, or the default database of
                        `sql`. Required without `sql`. Cannot be edited.
                      type: string
                      minLength: 1
                    stagingDatabase:
                      description: The database in which `cdc_stream()` stages source rows before the
                        statement runs. By default, the database of the
                        statement's target.
                      type: string
                      minLength: 1
                    tls:
                      description: TLS to Doris.
                      type: object
                      properties:
                        ca:
                          description: The CA certificates to trust, as PEM.
                          type: object
                          properties:
                            secretKeyRef:
                              description: A key of a Secret.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              type: object
                              required:
                                - name
                                - key
                              properties:
                                name:
                                  description: The object's name, in the job's namespace.
                                  type: string
                                  maxLength: 253
                                  pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                key:
                                  description: The key that contains the value.
                                  type: string
                                  pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                              additionalProperties: true
                          additionalProperties: true
                          oneOf:
                            - required:
                                - secretKeyRef
                            - required:
                                - configMapKeyRef
                      additionalProperties: true
                    backendUrls:
                      description: Backends' HTTP addresses, which replace the address in the
                        frontend's redirect.
                      type: array
                      items:
                        type: string
                        pattern: ^https?:\/\/[^\s/@?#]+\/?$
                    tableCreateProperties:
                      description: Properties of the tables that the job creates, such as
                        `replication_num`.
                      type: object
                      additionalProperties:
                        type: string
                    load:
                      description: How rows are loaded.
                      type: object
                      properties:
                        strictMode:
                          description: When false, Doris stores NULL for a value that it cannot convert.
                          type: boolean
                          default: true
                        maxFilterRatio:
                          description: The maximum ratio of error rows in a window of `maxInterval` × 10
                            seconds.
                          type: number
                          minimum: 0
                          maximum: 1
                          default: 0
                        maxStringBytes:
                          description: "The backends' `string_type_length_soft_limit_bytes`. Unset or
                            1048576 means Doris's default: 10 MiB from 3.0.6,
                            else 1 MiB."
                          type: integer
                          minimum: 1
                      additionalProperties: true
                      default: {}
                  additionalProperties: true
                worker:
                  description: Worker pod settings, which override the operator's defaults.
                  type: object
                  properties:
                    resources:
                      description: CPU and memory. Replaces the operator's default as a whole.
                      type: object
                      properties:
                        requests:
                          description: As in a container.
                          type: object
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            minimum: 0
                        limits:
                          description: As in a container.
                          type: object
                          additionalProperties:
                            x-kubernetes-preserve-unknown-fields: true
                            minimum: 0
                      additionalProperties: true
                    nodeSelector:
                      description: As in a pod.
                      type: object
                      additionalProperties:
                        type: string
                    affinity:
                      description: As in a pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tolerations:
                      description: As in a pod.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    priorityClassName:
                      description: As in a pod.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    serviceAccountName:
                      description: For a cloud identity. Its Kubernetes API token is never mounted.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    labels:
                      description: Additional labels of the pod.
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      description: Additional annotations of the pod.
                      type: object
                      additionalProperties:
                        type: string
                  additionalProperties: true
              additionalProperties: true
              allOf:
                - anyOf:
                    - required:
                        - target
                      properties:
                        target:
                          required:
                            - database
                    - required:
                        - sql
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - source
                        properties:
                          source:
                            required:
                              - s3
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - properties
                        properties:
                          properties:
                            required:
                              - session
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - source
                        properties:
                          source:
                            required:
                              - mysql
                            properties:
                              mysql:
                                required:
                                  - table
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - source
                        properties:
                          source:
                            required:
                              - mysql
                            properties:
                              mysql:
                                required:
                                  - includeDeleteSign
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - source
                        properties:
                          source:
                            required:
                              - postgres
                            properties:
                              postgres:
                                required:
                                  - table
                - anyOf:
                    - required:
                        - sql
                    - not:
                        required:
                          - source
                        properties:
                          source:
                            required:
                              - postgres
                            properties:
                              postgres:
                                required:
                                  - includeDeleteSign
                - anyOf:
                    - required:
                        - source
                      properties:
                        source:
                          required:
                            - mysql
                          properties:
                            mysql:
                              required:
                                - table
                    - not:
                        allOf:
                          - required:
                              - sql
                          - required:
                              - source
                            properties:
                              source:
                                required:
                                  - mysql
                - anyOf:
                    - required:
                        - source
                      properties:
                        source:
                          required:
                            - postgres
                          properties:
                            postgres:
                              required:
                                - table
                    - not:
                        allOf:
                          - required:
                              - sql
                          - required:
                              - source
                            properties:
                              source:
                                required:
                                  - postgres
            status:
              default:
                observedGeneration: -1
              type: object
              properties:
                observedGeneration:
                  description: The generation that `phase` and `conditions` describe.
                  type: integer
                phase:
                  description: Doris's job status.
                  type: string
                  enum:
                    - Pending
                    - Running
                    - Paused
                    - Finished
                conditions:
                  description: Ready, plus Reconciling or Stalled while True.
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        enum:
                          - Ready
                          - Reconciling
                          - Stalled
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                errorMsg:
                  description: The error that prevents the job from loading.
                  type: string
                loadStatistic:
                  description: Rows, bytes and files over the life of the job.
                  type: object
                  required:
                    - scannedRows
                    - loadBytes
                    - filteredRows
                    - fileNumber
                    - fileSize
                  properties:
                    scannedRows:
                      type: number
                      minimum: 0
                    loadBytes:
                      type: number
                      minimum: 0
                    filteredRows:
                      type: number
                      minimum: 0
                    fileNumber:
                      type: number
                      minimum: 0
                    fileSize:
                      type: number
                      minimum: 0
                succeedTaskCount:
                  description: Batches that were loaded.
                  type: number
                  minimum: 0
                failedTaskCount:
                  description: Batches that failed.
                  type: number
                  minimum: 0
                canceledTaskCount:
                  description: Batches that were canceled.
                  type: number
                  minimum: 0
                lastTaskSuccessTime:
                  description: When the last batch was loaded.
                  type: string
                  maxLength: 4096
                currentOffset:
                  description: The position up to which all data is loaded, as JSON text.
                  type: string
                  maxLength: 4096
                endOffset:
                  description: The source's newest position, as JSON text.
                  type: string
                  maxLength: 4096
                lagSeconds:
                  description: The age of the oldest change that is not in Doris; 0 when caught
                    up.
                  type: number
                  minimum: 0
                lagBytes:
                  description: Bytes of binlog or WAL between `currentOffset` and `endOffset`.
                  type: number
                  minimum: 0
                retainedLogBytes:
                  description: Bytes of WAL that the job's slot retains.
                  type: number
                  minimum: 0
                lastSourceEventTimestamp:
                  description: The commit time of the last change that was read, in Unix seconds.
                  type: number
                  minimum: 0
                jobRuntimeMsg:
                  description: The job's current activity, such as that it replicates changes
                    only.
                  type: string
                  maxLength: 4096
                snapshot:
                  description: The progress of the snapshot.
                  type: object
                  required:
                    - tables
                    - copiedTables
                    - copiedRows
                    - estimatedRows
                    - startTime
                  properties:
                    tables:
                      type: number
                      minimum: 0
                    copiedTables:
                      type: number
                      minimum: 0
                    copiedRows:
                      type: number
                      minimum: 0
                    estimatedRows:
                      type: number
                      minimum: 0
                    startTime:
                      type: string
                      maxLength: 4096
                blockedTables:
                  description: Tables that cannot be replicated. The other tables continue.
                  type: object
                  required:
                    - reason
                    - message
                    - count
                  properties:
                    reason:
                      type: string
                      pattern: ^[A-Z][A-Za-z0-9]*$
                    message:
                      type: string
                      maxLength: 4096
                    count:
                      type: number
                      minimum: 0
                sourceObjects:
                  description: Objects that the job created in its source.
                  type: array
                  maxItems: 4
                  items:
                    type: string
                    maxLength: 4096
                predecessorJobs:
                  description: Slots and publications left by jobs with the same name and another
                    UID.
                  type: array
                  maxItems: 20
                  items:
                    type: object
                    required:
                      - uid
                      - objects
                    properties:
                      uid:
                        type: string
                        maxLength: 4096
                      objects:
                        type: array
                        maxItems: 4
                        items:
                          type: string
                          maxLength: 4096
                      retainedLogBytes:
                        type: number
                        minimum: 0
                      hasOtherTarget:
                        description: Its slot advanced while it owned no table here, so its objects are
                          never dropped.
                        type: boolean
                verification:
                  description: The result of the last comparison of Doris with the source.
                  type: object
                  required:
                    - request
                    - state
                    - comparedRows
                    - differentRows
                    - samples
                  properties:
                    request:
                      description: The value of the verify annotation that requested this result.
                      type: string
                      maxLength: 4096
                    state:
                      description: Repaired means that rows differed and all of them were repaired.
                      type: string
                      enum:
                        - Running
                        - Equal
                        - Different
                        - Repaired
                        - Failed
                    message:
                      description: What the verification waits for or skipped, or why it failed.
                      type: string
                      maxLength: 4096
                    comparedRows:
                      description: Keys that were compared between the source and Doris.
                      type: number
                      minimum: 0
                    estimatedRows:
                      description: The source's estimate of the total row count.
                      type: number
                      minimum: 0
                    differentRows:
                      description: Missing, extra, changed and unfit rows, repaired or not.
                      type: number
                      minimum: 0
                    repairedRows:
                      description: Different rows that were repaired.
                      type: number
                      minimum: 0
                    unfitRows:
                      description: Different rows that Doris cannot store.
                      type: number
                      minimum: 0
                    changingRows:
                      description: Rows that were modified during every comparison.
                      type: number
                      minimum: 0
                    samples:
                      description: "The first differences: table, key and kind."
                      type: array
                      maxItems: 100
                      items:
                        type: string
                        maxLength: 4096
                    finishTime:
                      description: When the verification ended.
                      type: string
                      maxLength: 4096
                drift:
                  description: What the background comparison of Doris with the source has found.
                  type: object
                  required:
                    - state
                    - tables
                    - tableCount
                    - detectionCount
                    - comparedRows
                    - repairedRows
                  properties:
                    state:
                      description: Different means that rows differ and the job does not repair them.
                      type: string
                      enum:
                        - NoneFound
                        - Repairing
                        - Different
                        - Unavailable
                    message:
                      description: What differs, or why tables cannot be compared.
                      type: string
                      maxLength: 4096
                    tables:
                      description: The first source tables that differ now.
                      type: array
                      maxItems: 20
                      items:
                        type: string
                        maxLength: 4096
                    tableCount:
                      description: The number of tables that currently differ.
                      type: number
                      minimum: 0
                    detectionCount:
                      description: Times that a table began to differ, over the life of the job.
                      type: number
                      minimum: 0
                    comparedRows:
                      description: Rows that were compared, over the life of the job.
                      type: number
                      minimum: 0
                    repairedRows:
                      description: Rows that were repaired, over the life of the job.
                      type: number
                      minimum: 0
                    lastCheckTime:
                      description: When rows were last compared.
                      type: string
                      maxLength: 4096
                    lastDetection:
                      description: The most recent drift, repaired or not.
                      type: object
                      required:
                        - time
                        - message
                      properties:
                        time:
                          type: string
                          maxLength: 4096
                        message:
                          type: string
                          maxLength: 4096
                    cursor:
                      description: Where the comparison resumes. Only the worker reads it.
                      type: string
                      maxLength: 4096
                staging:
                  description: The table in which `cdc_stream()` stages source rows, while it
                    exists.
                  type: object
                  required:
                    - database
                    - contents
                  properties:
                    database:
                      description: The Doris database of the table.
                      type: string
                      maxLength: 4096
                    contents:
                      description: Recent batches, or a snapshot that is kept until its INSERT.
                      type: string
                      enum:
                        - Batches
                        - Snapshot
                checkpoint:
                  description: Where the job resumes. Versioned.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                checkpointTime:
                  description: When the worker last confirmed that the checkpoint is current.
                  type: string
                catalog:
                  description: The ConfigMaps `<name>-<part>` that store the checkpoint's table
                    schemas.
                  type: object
                  required:
                    - name
                    - parts
                  properties:
                    name:
                      type: string
                    parts:
                      type: integer
                fixedFields:
                  description: Spec values that the checkpoint depends on.
                  type: object
                  additionalProperties:
                    type: string
                worker:
                  description: The only pod that can advance the checkpoint.
                  type: object
                  required:
                    - pod
                    - task
                    - configuration
                    - template
                    - startTime
                    - uid
                    - sequence
                  properties:
                    pod:
                      description: The pod's name.
                      type: string
                    task:
                      description: The pod's task.
                      type: string
                      enum:
                        - run
                        - cleanup
                        - measure
                    configuration:
                      description: A digest of the generation and retry request that the pod was
                        created for.
                      type: string
                    template:
                      description: A digest of the operator's image and defaults that the pod uses.
                      type: string
                    startTime:
                      description: When the pod was assigned.
                      type: string
                    uid:
                      description: The pod's UID. Empty until the pod requests its assignment.
                      type: string
                    sequence:
                      description: The sequence number of its last report.
                      type: integer
                    reportTime:
                      description: When its last report was received.
                      type: string
                    state:
                      description: Its last reported state.
                      type: string
                      enum:
                        - starting
                        - running
                        - retrying
                        - stalled
                        - finished
                    problem:
                      description: Its last reported problem.
                      type: object
                      required:
                        - reason
                        - message
                      properties:
                        reason:
                          type: string
                          pattern: ^[A-Z][A-Za-z0-9]*$
                        message:
                          type: string
                          maxLength: 4096
                unseenExitTime:
                  description: When a worker was last unassigned without a confirmed exit.
                  type: string
                failure:
                  description: Why the last pod failed.
                  type: object
                  required:
                    - reason
                    - message
                    - count
                    - configuration
                    - retryTime
                  properties:
                    reason:
                      type: string
                    message:
                      type: string
                    count:
                      description: Consecutive failures.
                      type: integer
                    configuration:
                      description: As in `worker`.
                      type: string
                    retryTime:
                      description: When the next pod starts.
                      type: string
                restarts:
                  description: Pods that failed, over the life of the job.
                  type: integer
                measureTime:
                  description: When a pod was last started to measure retained WAL.
                  type: string
                finishTime:
                  description: When the job finished.
                  type: string
                sourceState:
                  description: Whether a worker may have left objects in the source.
                  type: string
                  enum:
                    - Used
                    - Cleaned
                lastHandledRetry:
                  description: The last handled value of the retry annotation.
                  type: string
