import {
  CreateBucketCommand,
  DeleteObjectCommand,
  PutObjectCommand,
  S3Client,
} from '@aws-sdk/client-s3';
import { once } from 'events';
import { createServer, request } from 'http';
import type { AddressInfo } from 'net';

/** Creates a bucket in the server that `startS3` returned. */
export async function createS3Bucket({ endpoint, accessKey, secretKey }, bucket = 'files') {
  const client = new S3Client({
    endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials: { accessKeyId: accessKey, secretAccessKey: secretKey },
  });
  await client.send(new CreateBucketCommand({ Bucket: bucket }));
  const put = async (key: string, body: string | Buffer) => {
    await client.send(new PutObjectCommand({ Bucket: bucket, Key: key, Body: Buffer.from(body) }));
  };
  return {
    bucket,
    put,
    /** Uploads sequentially, in the order of `bodies`. */
    async putAll(bodies: Record<string, string | Buffer>) {
      for (const [key, body] of Object.entries(bodies)) await put(key, body);
    },
    delete: (key: string) => client.send(new DeleteObjectCommand({ Bucket: bucket, Key: key })),
  };
}

/** Starts an HTTP proxy for MinIO, so that a test can observe or delay requests. */
export async function startS3Proxy(endpoint: string) {
  const proxy = {
    endpoint: '',
    /** Awaited before each request is forwarded. Only the worker encodes listings or sends If-Match. */
    before: (_request: { url: URL; fromWorker: boolean }): unknown => undefined,
    stop: () => void server.close(),
  };
  const server = createServer(async (incoming, response) => {
    const { method, url: path, headers } = incoming;
    const url = new URL(path, endpoint);
    await proxy.before({
      url,
      fromWorker: url.searchParams.has('encoding-type') || 'if-match' in headers,
    });
    const outgoing = request(endpoint, { method, path, headers }, (upstreamResponse) =>
      upstreamResponse.pipe(
        response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers),
      ),
    );
    outgoing.on('error', () => response.destroy()).end();
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  proxy.endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return proxy;
}

/** Returns `spec.source.s3` for CSV files, with its keys in the Secret `logins`. */
export function createS3SourceSpec(endpoint: string, uri: string, fields: object = {}) {
  return {
    uri,
    endpoint,
    usePathStyle: true,
    accessKeySecretRef: { name: 'logins', key: 'accessKey' },
    secretKeySecretRef: { name: 'logins', key: 'secretKey' },
    format: 'csv',
    ...fields,
  };
}
