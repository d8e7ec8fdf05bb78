import { hasStatusCode } from './api-error';
import type { KubernetesClient } from './client';
import { paths, appendQuery } from './paths';

/** Probes with a dry-run create request, which needs no permission on namespaces. */
export async function isNamespaceTerminating(
  client: KubernetesClient,
  namespace: string,
): Promise<boolean> {
  try {
    const probe = { metadata: { generateName: 'streamingjob-' } };
    await client.create(appendQuery(paths.configMaps(namespace), { dryRun: 'All' }), probe);
    return false;
  } catch (error) {
    if (!hasStatusCode(error, 403)) throw error;
    return !!error.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating');
  }
}
