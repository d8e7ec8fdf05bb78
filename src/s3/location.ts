import type { S3Spec } from '../api/spec';
import { describeError, StallError } from '../common/errors';
import { Glob, parseGlob } from './glob';

/** The endpoint, bucket and key pattern of a job's files. */
export interface S3Location {
  /** `s3`, or a provider's own scheme such as `oss`. */
  scheme: string;
  /** An origin, such as `https://s3.us-east-1.amazonaws.com`. */
  endpoint: string;
  region: string;
  pathStyle: boolean;
  bucket: string;
  glob: Glob;
}

/** Parses each form of `uri` that Doris accepts: `s3://bucket/…`, virtual-host and path style. */
export function parseLocation(source: S3Spec): S3Location {
  const [, rawScheme, authority, path] = /^(\w+):\/\/([^/]+)\/(.*)$/s.exec(source.uri.trim()) ?? [];
  if (rawScheme === undefined)
    throw createInvalidFieldError('uri', 'must have the form s3://bucket/prefix/*.csv');
  const scheme = rawScheme.toLowerCase();
  const isHttp = scheme === 'http' || scheme === 'https';
  const includesHost =
    isHttp || /^true$/i.test(source.options?.force_parsing_by_standard_uri ?? '');

  let [bucket, pattern] = [authority, path];
  let host: string | undefined;
  if (includesHost && source.usePathStyle)
    [host, [bucket, pattern]] = [authority, splitOnce(path, '/')];
  else if (includesHost) [bucket, host] = splitOnce(authority, '.');
  if (pattern === '' || pattern.endsWith('/')) {
    throw createInvalidFieldError(
      'uri',
      'is a prefix without a file pattern. Append * to match its files, or ** to match recursively',
    );
  }

  const configuredEndpoint = source.endpoint ?? (host && (isHttp ? `${scheme}://${host}` : host));
  const region =
    source.region ??
    /\bs3[.-]([a-z]+(?:-[a-z]+)+-\d+)\.amazonaws\./.exec(configuredEndpoint ?? '')?.[1] ??
    process.env.AWS_REGION ??
    'us-east-1';
  const domain = region.startsWith('cn-') ? 'amazonaws.com.cn' : 'amazonaws.com';
  const endpoint = configuredEndpoint ?? `s3.${region}.${domain}`;
  return {
    scheme: isHttp ? 's3' : scheme,
    endpoint: parseField('endpoint', () => new URL(addDefaultScheme(endpoint.trim())).origin),
    region,
    pathStyle: source.usePathStyle,
    bucket,
    glob: parseField('uri', () => parseGlob(pattern)),
  };
}

/** Returns the key in `offset`, or '' if `offset` is undefined. Only greater keys are loaded. */
export function parseStartAfterKey(offset: string | undefined, { bucket }: S3Location): string {
  if (offset === undefined) return '';
  const { fileName } = JSON.parse(offset);
  if (typeof fileName !== 'string' || /^(\/|\w+:\/\/)/.test(fileName)) {
    throw new StallError(
      'InvalidSpec',
      'spec.properties.offset must be {"fileName":"prefix/1.csv"}, with the full key ' +
        `and no leading s3://${bucket}/ or slash.`,
    );
  }
  return fileName;
}

const addDefaultScheme = (address: string) =>
  address.includes('://') ? address : `https://${address}`;

function splitOnce(text: string, separator: string): [string, string] {
  const [first, ...rest] = text.split(separator);
  return [first, rest.join(separator)];
}

function createInvalidFieldError(field: string, problem: string): StallError {
  return new StallError('InvalidSpec', `spec.source.s3.${field} ${problem}.`);
}

function parseField<T>(field: string, parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw createInvalidFieldError(field, `cannot be parsed: ${describeError(error)}`);
  }
}
