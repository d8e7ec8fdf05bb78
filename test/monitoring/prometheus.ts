import type { V1Pod } from '@kubernetes/client-node';
import { resolveCommand, formatFlags, reservePort, Sandbox } from '../stack';
import { LOOPBACK } from '../stack/ports';
import { httpGet } from '../support/http';

export interface ScrapedPod {
  pod: V1Pod;
  /** The URL of the pod's `metrics` port. */
  url: string;
}

/** Returns the scrape configuration that the Prometheus Operator would generate for `pods`. */
function buildScrapeConfig({ metadata, spec }, pods: ScrapedPod[]) {
  const [{ port, interval, relabelings }] = spec.podMetricsEndpoints;
  const { any, matchNames = [metadata.namespace] } = spec.namespaceSelector ?? {};
  const isSelected = ({ pod }: ScrapedPod) =>
    (any || matchNames.includes(pod.metadata.namespace)) &&
    Object.entries(spec.selector.matchLabels).every(([k, v]) => pod.metadata.labels[k] === v) &&
    pod.spec.containers[0].ports.some(({ name }) => name === port);
  const getDiscoveryLabels = ({ namespace, annotations = {} }: V1Pod['metadata']) => ({
    __meta_kubernetes_namespace: namespace,
    ...Object.fromEntries(
      Object.entries(annotations).map(([name, value]) => [
        `__meta_kubernetes_pod_annotation_${name.replace(/\W/g, '_')}`,
        value,
      ]),
    ),
  });
  return {
    job_name: `podMonitor/${metadata.namespace}/${metadata.name}/0`,
    scrape_interval: interval,
    static_configs: pods.filter(isSelected).map(({ pod, url }) => ({
      targets: [new URL(url).host],
      labels: getDiscoveryLabels(pod.metadata),
    })),
    relabel_configs: relabelings.map(({ sourceLabels, targetLabel, replacement }) => ({
      source_labels: sourceLabels,
      target_label: targetLabel,
      replacement,
    })),
  };
}

/** Starts a Prometheus that scrapes the `pods` that `podMonitors` select. */
export function startPrometheus(podMonitors, pods: ScrapedPod[]) {
  return Sandbox.build('prometheus', async (sandbox) => {
    const address = `${LOOPBACK}:${await reservePort()}`;
    const config = {
      scrape_configs: podMonitors.map((monitor) => buildScrapeConfig(monitor, pods)),
    };
    const settings = formatFlags({
      'config.file': sandbox.writeFile('prometheus.yaml', JSON.stringify(config)),
      'storage.tsdb.path': sandbox.resolvePath('data'),
      'web.listen-address': address,
    });
    await sandbox.start('prometheus', [...resolveCommand('prometheus'), ...settings], {
      ready: () => httpGet(`http://${address}/-/ready`),
    });
    const fetchData = async (path: string) =>
      JSON.parse(await httpGet(`http://${address}/api/v1/${path}`)).data;
    return {
      query: async (expr: string) =>
        (await fetchData(`query?query=${encodeURIComponent(expr)}`)).result,
      /** Includes metrics that currently have no series. */
      listMetricNames: async () => Object.keys(await fetchData('metadata')),
      stop: () => sandbox.stop(),
    };
  });
}
