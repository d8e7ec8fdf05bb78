import type { V1ConfigMap, V1ConfigMapList } from '@kubernetes/client-node';
import { promisify } from 'util';
import zlib from 'zlib';
import { LABELS } from '../../api/resource';
import type { JobStatus } from '../../api/status';
import { ignoreReasons } from '../kubernetes/api-error';
import type { KubernetesClient } from '../kubernetes/client';
import { paths, appendQuery } from '../kubernetes/paths';
import { hashValues, JobIdentity, createOwnedMetadata, createOwnedName } from './owned-objects';

// A catalog is first written to immutable ConfigMaps. The status write that stores the checkpoint
// then references them, so the catalog and the checkpoint change atomically.

type CatalogRef = NonNullable<JobStatus['catalog']>;

const DATA_KEY = 'catalog.json.gz';
/** A ConfigMap is limited to 1 MiB. */
const PART_BYTES = 1_000_000;
const METADATA_ONLY_HEADERS = {
  accept: 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1',
};

const listPartNames = ({ name, parts }: CatalogRef) =>
  Array.from({ length: parts }, (_, part) => `${name}-${part}`);

/**
 * The name derives from `catalog` and `reportId`. A retried request therefore writes the same
 * objects, and a later report never reuses one that is being deleted.
 */
export async function writeCatalog(
  client: KubernetesClient,
  job: JobIdentity,
  catalog: string,
  reportId: string,
): Promise<CatalogRef> {
  const bytes = await promisify(zlib.gzip)(catalog);
  const name = createOwnedName(job, `catalog-${hashValues(reportId, catalog)}`);
  const ref = { name, parts: Math.ceil(bytes.length / PART_BYTES) };
  for (const [index, part] of listPartNames(ref).entries()) {
    const content = bytes.toString('base64', index * PART_BYTES, (index + 1) * PART_BYTES);
    const metadata = createOwnedMetadata(job, part, 'catalog');
    const configMap = { metadata, immutable: true, binaryData: { [DATA_KEY]: content } };
    await client
      .create(paths.configMaps(job.namespace), configMap)
      .catch(ignoreReasons('AlreadyExists'));
  }
  return ref;
}

/** Returns `undefined` if a part is missing. */
export async function readCatalog(
  client: KubernetesClient,
  job: JobIdentity,
  ref: CatalogRef,
): Promise<string | undefined> {
  const parts: Buffer[] = [];
  for (const name of listPartNames(ref)) {
    const configMap = await client.find<V1ConfigMap>(paths.configMaps(job.namespace, name));
    if (!configMap?.binaryData) return undefined;
    parts.push(Buffer.from(configMap.binaryData[DATA_KEY], 'base64'));
  }
  return (await promisify(zlib.gunzip)(Buffer.concat(parts))).toString();
}

/** Lists the job's catalog ConfigMaps that are not in `ref`, including those of failed writes. */
export async function listUnusedCatalogParts(
  client: KubernetesClient,
  job: JobIdentity,
  ref: CatalogRef,
): Promise<string[]> {
  const labelSelector = `${LABELS.jobUid}=${job.uid},app.kubernetes.io/component=catalog`;
  const path = appendQuery(paths.configMaps(job.namespace), { labelSelector });
  const { items } = await client.get<V1ConfigMapList>(path, METADATA_ONLY_HEADERS);
  const usedParts = listPartNames(ref);
  return items
    .flatMap(({ metadata }) => metadata?.name ?? [])
    .filter((x) => !usedParts.includes(x));
}
