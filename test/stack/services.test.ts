import { CreateBucketCommand, ListBucketsCommand, S3Client } from '@aws-sdk/client-s3';
import { expect, test } from 'vitest';
import { runProgram, getSharedKubernetes, startS3 } from '.';

test('S3 accepts its credentials', async () => {
  const { endpoint, accessKey, secretKey, stop } = await startS3();
  try {
    const credentials = { accessKeyId: accessKey, secretAccessKey: secretKey };
    const client = new S3Client({
      endpoint,
      credentials,
      region: 'us-east-1',
      forcePathStyle: true,
    });
    await client.send(new CreateBucketCommand({ Bucket: 'files' }));
    expect((await client.send(new ListBucketsCommand({}))).Buckets).toMatchObject([
      { Name: 'files' },
    ]);
  } finally {
    await stop();
  }
});

test('the shared API server signs service account tokens and enforces RBAC', async () => {
  const { kubeconfig } = await getSharedKubernetes();
  expect((await getSharedKubernetes()).kubeconfig).toBe(kubeconfig);
  const runKubectl = (...args) => runProgram('kubectl', [`--kubeconfig=${kubeconfig}`, ...args]);
  await runKubectl('create', 'serviceaccount', 'stack-test');
  const token = (await runKubectl('create', 'token', 'stack-test')).trim();
  await expect(runKubectl('get', 'pods', `--token=${token}`)).rejects.toThrow(
    'User "system:serviceaccount:default:stack-test" cannot list',
  );
});
