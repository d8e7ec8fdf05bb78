import {
  GetObjectCommand,
  ListObjectsV2Command,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import type { Readable } from 'stream';
import { buffer } from 'stream/consumers';
import type { Credentials } from '../api/credentials';
import type { S3Spec } from '../api/spec';
import { describeError, JobError, StallError } from '../common/errors';
import { registerSecret } from '../common/redact';
import type { S3Location } from './location';

export interface S3File {
  key: string;
  size: number;
  etag: string;
  /** The modification time in Unix milliseconds, if the listing includes it. */
  modifiedTime?: number;
}

export interface ObjectPage {
  /** Every object, whether or not the glob matches it, in key order. */
  objects: S3File[];
  /** The key after which the next page starts, or `undefined` on the last page. */
  nextStartAfterKey: string | undefined;
}

export interface AccessKeys {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

interface SendOptions {
  abortSignal: AbortSignal & { onabort: null };
}

const REQUEST_TIMEOUT_MS = 60_000;
const PAGE_SIZE = 1000;
/** Extra keys to request, for other objects that sort among the keys being checked. */
const EXTRA_LIST_KEY_COUNT = 100;
const TRANSIENT_ERROR_PATTERN = /Timeout|TooSkewed|ExpiredToken|SlowDown|OperationAborted/;

/** S3 orders keys by their UTF-8 bytes, which JavaScript's `<` does not. */
export function compareKeys(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b));
}

export const getGreaterKey = (a: string, b: string): string => (compareKeys(a, b) < 0 ? b : a);

/** Lists the objects under a location's prefix, and reads their first bytes. Doris loads them. */
export class Bucket {
  private readonly client: S3Client;

  constructor(readonly location: S3Location, source: S3Spec, credentials: Credentials) {
    const readSecretCredentials = async () => ({
      accessKeyId: (await credentials.getSecret(source.accessKeySecretRef)).trim(),
      secretAccessKey: (await credentials.getSecret(source.secretKeySecretRef)).trim(),
      sessionToken: (await credentials.getSecret(source.sessionTokenSecretRef)).trim() || undefined,
      // The SDK reloads expired credentials, so a rotated Secret takes effect immediately.
      expiration: new Date(0),
    });
    this.client = new S3Client({
      endpoint: location.endpoint,
      region: location.region,
      forcePathStyle: location.pathStyle,
      credentials: source.accessKeySecretRef && readSecretCredentials,
    });
  }

  /** Returns the current keys from the Secrets, or else from the SDK's default provider chain. */
  async getAccessKeys(): Promise<AccessKeys> {
    const keys = await this.client.config.credentials().catch((error: unknown) => {
      throw this.classifyError(error);
    });
    [keys.accessKeyId, keys.secretAccessKey, keys.sessionToken ?? ''].forEach(registerSecret);
    return keys;
  }

  /** Lists up to `limit` objects after `startAfterKey`. Returns at least one if any exists. */
  async list(startAfterKey: string, limit = PAGE_SIZE): Promise<ObjectPage> {
    let response = await this.requestPage(startAfterKey, limit, undefined);
    while (response.IsTruncated && !response.Contents?.length) {
      response = await this.requestPage(startAfterKey, PAGE_SIZE, response.NextContinuationToken);
    }
    const isEncoded = response.EncodingType === 'url';
    const objects = (response.Contents ?? []).map(
      ({ Key = '', Size = 0, ETag = '', LastModified }) => ({
        key: isEncoded ? decodeURIComponent(Key.replaceAll('+', ' ')) : Key,
        size: Size,
        etag: ETag.replaceAll('"', ''),
        modifiedTime: LastModified?.getTime(),
      }),
    );
    if (
      objects.some(
        ({ key }, index) => compareKeys(objects[index - 1]?.key ?? startAfterKey, key) >= 0,
      )
    ) {
      throw new StallError(
        'S3Unsupported',
        `Bucket ${this.location.bucket} does not list its keys in order. Use a general-purpose bucket.`,
      );
    }
    return {
      objects,
      nextStartAfterKey: response.IsTruncated ? objects[objects.length - 1].key : undefined,
    };
  }

  /** Returns the `files` that were deleted or overwritten. `files` must be sorted by key. */
  async findChangedFiles(files: S3File[]): Promise<S3File[]> {
    const changedFiles = [];
    let page: ObjectPage = { objects: [], nextStartAfterKey: '' };
    let etags = new Map<string, string>();
    for (const [index, file] of files.entries()) {
      while (
        page.nextStartAfterKey !== undefined &&
        compareKeys(page.nextStartAfterKey, file.key) < 0
      ) {
        const precedingKey = [...file.key].slice(0, -1).join('');
        page = await this.list(
          getGreaterKey(page.nextStartAfterKey, precedingKey),
          files.length - index + EXTRA_LIST_KEY_COUNT,
        );
        etags = new Map(page.objects.map(({ key, etag }) => [key, etag]));
      }
      if (etags.get(file.key) !== file.etag) changedFiles.push(file);
    }
    return changedFiles;
  }

  /** Returns up to `size` bytes, or undefined if the file was deleted or overwritten. */
  async readPrefix(
    { key, etag, size: fileSize }: S3File,
    size: number,
  ): Promise<Buffer | undefined> {
    const command = new GetObjectCommand({
      Bucket: this.location.bucket,
      Key: key,
      Range: `bytes=0-${Math.min(size, fileSize) - 1}`,
      IfMatch: etag === '' ? undefined : `"${etag}"`,
    });
    return this.send('read a file in', async (options) => {
      try {
        return await buffer((await this.client.send(command, options)).Body as Readable);
      } catch (error) {
        const status = (error as Partial<S3ServiceException>).$metadata?.httpStatusCode;
        if (status === 404 || status === 412) return undefined;
        throw error;
      }
    });
  }

  close(): void {
    this.client.destroy();
  }

  private async requestPage(
    startAfterKey: string,
    limit: number,
    continuationToken: string | undefined,
  ) {
    const { bucket, glob } = this.location;
    const command = new ListObjectsV2Command({
      Bucket: bucket,
      Prefix: glob.prefix,
      // MinIO returns no objects if `StartAfter` sorts before the prefix.
      StartAfter:
        startAfterKey !== '' && compareKeys(startAfterKey, glob.prefix) >= 0
          ? startAfterKey
          : undefined,
      ContinuationToken: continuationToken,
      Delimiter: glob.isRecursive ? undefined : '/',
      MaxKeys: Math.min(limit, PAGE_SIZE),
      // XML cannot represent every character that a key may contain.
      EncodingType: 'url',
    });
    return this.send('list', (options) => this.client.send(command, options));
  }

  private async send<T>(
    operation: string,
    action: (options: SendOptions) => Promise<T>,
  ): Promise<T> {
    // An error message may contain the access keys, so register them for redaction first.
    await this.getAccessKeys();
    const abortController = new AbortController();
    const timer = setTimeout(() => abortController.abort(), REQUEST_TIMEOUT_MS);
    return action({ abortSignal: abortController.signal as SendOptions['abortSignal'] })
      .catch((error: unknown) => Promise.reject(this.classifyError(error, operation)))
      .finally(() => clearTimeout(timer));
  }

  private classifyError(error: unknown, operation = 'list'): JobError {
    if (error instanceof JobError) return error;
    const { bucket, endpoint } = this.location;
    const { name, $metadata } = error as Partial<S3ServiceException>;
    const cause = `Cannot ${operation} bucket ${bucket} at ${endpoint}: ${describeError(
      error,
    )} (${name}).`;
    const status = $metadata?.httpStatusCode ?? 500;
    if (name === 'CredentialsProviderError') {
      // A transient failure of the metadata service is indistinguishable from missing credentials.
      return new JobError(
        'S3CredentialsMissing',
        `${cause} Set accessKeySecretRef and secretKeySecretRef, or assign the worker an IAM role.`,
      );
    }
    if (status >= 500 || status === 429 || TRANSIENT_ERROR_PATTERN.test(name ?? '')) {
      return new JobError('S3Unavailable', cause);
    }
    return status === 401 || status === 403
      ? new StallError(
          'S3AccessDenied',
          `${cause} Check the access keys, and grant them s3:ListBucket.`,
        )
      : new StallError('S3Refused', `${cause} Check uri, endpoint, region and usePathStyle.`);
  }
}
