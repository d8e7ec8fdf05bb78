# Mirrors every table of the schema `public` into the Doris database `ods`: a snapshot, then changes.
apiVersion: doris-streaming.dev/v1alpha1
kind: StreamingJob
metadata:
  name: shop
spec:
  source:
    postgres:
      jdbcUrl: jdbc:postgresql://postgres:5432/shop
      user: cdc
      passwordSecretRef: { name: shop, key: postgres }
      database: shop
      schema: public
      # Unless cdc owns the tables, their owner creates a publication; see docs/postgresql.md.
      # publicationName: doris
      offset: initial
  target:
    url: http://doris-fe:8030
    queryPort: 9030
    user: root
    passwordSecretRef: { name: shop, key: doris }
    database: ods
    # For a Doris with one backend. Without it, tables get Doris's default of three replicas.
    tableCreateProperties: { replication_num: '1' }
---
apiVersion: v1
kind: Secret
metadata:
  name: shop
stringData:
  postgres: change-me
  doris: change-me
