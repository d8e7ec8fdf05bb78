apiVersion: v2
name: doris-streaming-operator
description: Apache Doris's CREATE STREAMING JOB as a Kubernetes operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.22.0-0'
keywords: [doris, cdc, mysql, postgresql, s3]
