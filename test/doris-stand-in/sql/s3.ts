import type { Readable } from 'stream';
import { buffer } from 'stream/consumers';
import { gunzipSync, inflateSync } from 'zlib';
import { GetObjectCommand, paginateListObjectsV2, S3Client } from '@aws-sdk/client-s3';
import { DorisError, createNotModelledError } from '../errors';
import type { Version } from '../version';
import { getGlobPrefix, compileGlob } from './glob';
import { Properties, readCsv, readJson, Relation } from './s3-readers';
import type { Session } from './session';

/** 1.2 rejects an unknown property. Later releases ignore it. */
const PROPERTIES_SINCE_2_0 = [
  'csv_schema',
  'skip_lines',
  'trim_double_quotes',
  'compress_type',
  'enclose',
  'escape',
];

const DECOMPRESSORS: Record<string, ((bytes: Buffer) => Buffer) | undefined> = {
  plain: (bytes) => bytes,
  gz: gunzipSync,
  deflate: inflateSync,
};

/** Returns the rows of `S3(…)`. An explicitly named file that is missing is not an error. */
export async function readS3(
  rawProperties: Properties,
  session: Session,
  isColumnUsed: (name: string) => boolean,
): Promise<Relation & { files: number }> {
  const { version } = session.cluster;
  const properties = new Map([...rawProperties].map(([key, value]) => [key.toLowerCase(), value]));
  const format = properties.get('format')?.toLowerCase() ?? '';
  if (/^(parquet|orc|avro|csv_with_names_and_types|hive_text)$/.test(format))
    throw createNotModelledError(`the format ${format}`);
  if (!/^(csv|csv_with_names|json)$/.test(format))
    throw new DorisError(`format:${format} is not supported.`);
  for (const name of ['json_root', 'path_partition_keys', 'resource']) {
    if (properties.get(name)) throw createNotModelledError(`the property ${name}`);
  }
  for (const name of version.isAtLeast('2.0') ? [] : PROPERTIES_SINCE_2_0) {
    if (properties.has(name)) throw new DorisError(`${name} is invalid property`);
  }
  const files = await downloadFiles(properties, version);
  const relation =
    format === 'json'
      ? readJson(files, properties, version, isColumnUsed)
      : readCsv(files, properties, session);
  return { ...relation, files: files.length };
}

function resolveLocation(properties: Properties, version: Version) {
  const getSetting = (name: string) =>
    (version.isAtLeast('2.0') ? properties.get(`s3.${name}`) : undefined) ?? properties.get(name);
  const uri = /^(s3a?|https?):\/\/([^/]+)\/([^]*)$/i.exec(properties.get('uri') ?? '');
  if (!uri) throw new DorisError(`Invalid or missing uri: ${properties.get('uri')}`);
  if (!version.isAtLeast('2.1') && /[\s{}[\]\\^|"<>`]/.test(uri[3]))
    throw new DorisError('parse s3 uri failed: Invalid s3 uri: Illegal character in path');
  if (properties.get('use_path_style')?.toLowerCase() !== 'true')
    throw createNotModelledError('virtual-hosted S3 addresses');
  const [, scheme, authority, path] = uri;
  const isEndpointInUri = /^http/i.test(scheme);
  if (!isEndpointInUri && !version.isAtLeast('2.0'))
    throw new DorisError('use_path_style needs a uri of the form http(s)://endpoint/bucket/key');
  const address = isEndpointInUri ? `${scheme}://${authority}` : getSetting('endpoint');
  if (!address) throw new DorisError(`Properties 's3.endpoint' is required.`);
  const endpoint = /^https?:/i.test(address) ? address : `http://${address}`;
  if (!/^https?:\/\/(127\.0\.0\.1|localhost)(:\d+)?\/?$/i.test(endpoint))
    throw createNotModelledError('S3 endpoints other than loopback');
  const region = getSetting('region');
  if (!region) throw new DorisError(`Properties 's3.region' is required.`);
  const [accessKeyId, secretAccessKey] = [getSetting('access_key'), getSetting('secret_key')];
  if (!accessKeyId || !secretAccessKey)
    throw createNotModelledError('S3 without an access key and a secret key');
  const [bucket, ...key] = (isEndpointInUri ? path : `${authority}/${path}`).split('/');
  const credentials = { accessKeyId, secretAccessKey, sessionToken: getSetting('session_token') };
  return {
    client: new S3Client({ endpoint, region, credentials, forcePathStyle: true }),
    bucket,
    glob: key.join('/'),
  };
}

/** Returns the contents of the matching non-empty files. */
async function downloadFiles(properties: Properties, version: Version): Promise<Buffer[]> {
  const { client, bucket: Bucket, glob } = resolveLocation(properties, version);
  const pattern = compileGlob(glob, version.isAtLeast('4.0'));
  const compression = properties.get('compress_type')?.toLowerCase();
  const files: Buffer[] = [];
  try {
    for await (const page of paginateListObjectsV2(
      { client },
      { Bucket, Prefix: getGlobPrefix(glob) },
    )) {
      for (const { Key = '', Size } of page.Contents ?? []) {
        if (!Size || !pattern.test(Key)) continue;
        const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
        const bytes = await buffer(Body as Readable);
        const type =
          compression ?? /\.(gz|bz2|lz4|lzo|deflate|zst|snappy)$/.exec(Key)?.[1] ?? 'plain';
        const decompress = DECOMPRESSORS[type];
        if (!decompress) throw createNotModelledError(`the compression ${type}`);
        files.push(decompress(bytes));
      }
    }
    return files;
  } catch (error) {
    throw error instanceof DorisError
      ? error
      : new DorisError(`parse file failed, err: ${(error as Error).message}`);
  } finally {
    client.destroy();
  }
}
