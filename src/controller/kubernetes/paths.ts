import { API_VERSION, PLURAL } from '../../api/resource';

/** Without `namespace`, the path covers all namespaces. */
const createPathBuilder = (prefix: string, plural: string) => (namespace?: string, name?: string) =>
  [prefix, namespace && `namespaces/${encodeURIComponent(namespace)}`, plural]
    .concat(name && encodeURIComponent(name))
    .filter(Boolean)
    .join('/');

export const paths = {
  jobs: createPathBuilder(`/apis/${API_VERSION}`, PLURAL),
  pods: createPathBuilder('/api/v1', 'pods'),
  configMaps: createPathBuilder('/api/v1', 'configmaps'),
  events: createPathBuilder('/api/v1', 'events'),
  leases: createPathBuilder('/apis/coordination.k8s.io/v1', 'leases'),
  tokenReviews: createPathBuilder('/apis/authentication.k8s.io/v1', 'tokenreviews'),
};

export const appendQuery = (path: string, query: Record<string, string>) =>
  `${path}?${new URLSearchParams(query)}`;
