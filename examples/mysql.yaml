# Copies the tables user_info and order_info into the Doris database target_test_db, and then
# follows their changes. This is the multi_table_sync example of Doris's CREATE STREAMING JOB.
# docs/mysql.md says how to prepare the source.
apiVersion: doris-streaming.dev/v1alpha1
kind: StreamingJob
metadata:
  name: multi-table-sync
spec:
  source:
    mysql:
      jdbcUrl: jdbc:mysql://127.0.0.1:3306
      # Accepted and unused: no JDBC driver is needed.
      driverUrl: mysql-connector-java-8.0.25.jar
      driverClass: com.mysql.cj.jdbc.Driver
      user: root
      passwordSecretRef: { name: multi-table-sync, key: mysql }
      database: test
      includeTables: [user_info, order_info]
      offset: initial
  target:
    url: http://doris-fe:8030
    user: root
    database: target_test_db
    tableCreateProperties:
      replication_num: '1'
---
apiVersion: v1
kind: Secret
metadata:
  name: multi-table-sync
stringData:
  mysql: '123456'
