# The Secret `shop` stays out of Git. The job waits until it exists.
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
      offset: initial
  target:
    url: http://doris-fe:8030
    user: loader
    passwordSecretRef: { name: shop, key: doris }
    database: shop
