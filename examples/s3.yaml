# Loads each CSV file under s3://bucket/demo/ into db1.tbl1, once. Create that table first.
apiVersion: doris-streaming.dev/v1alpha1
kind: StreamingJob
metadata:
  name: demo-files
spec:
  properties:
    maxInterval: 10
  source:
    s3:
      uri: s3://bucket/demo/*.csv
      endpoint: http://minio:9000
      region: us-east-1
      usePathStyle: true
      accessKeySecretRef: { name: demo-files, key: accessKey }
      secretKeySecretRef: { name: demo-files, key: secretKey }
      format: csv
      options: { column_separator: ',' }
  sql: INSERT INTO db1.tbl1 SELECT * FROM S3()
  target:
    url: http://doris-fe:8030
    user: root
    passwordSecretRef: { name: demo-files, key: doris }
---
apiVersion: v1
kind: Secret
metadata:
  name: demo-files
stringData:
  accessKey: change-me
  secretKey: change-me
  doris: change-me
