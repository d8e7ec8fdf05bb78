import { gunzipSync } from 'zlib';
import { paths } from '../../src/controller/kubernetes/paths';
import { waitUntil } from '../support/wait-until';
import { httpGet } from '../support/http';
import type { ChaosJob } from './job';
import type { ChaosEnvironment } from './environment';

/** Reports each output that contains a secret, in plain, URL-encoded or Basic auth form. */
export async function findLeaks(
  environment: ChaosEnvironment,
  jobs: ChaosJob[],
): Promise<string[]> {
  const outputs = await waitUntil(() => readOutputs(environment, jobs));
  const listEncodings = (secret: string) => [
    secret,
    encodeURIComponent(secret),
    ...['', ...jobs.map(({ name }) => `${name}:`)].map((user) =>
      Buffer.from(user + secret).toString('base64'),
    ),
  ];
  const secrets = [...environment.secretValues].flatMap(listEncodings);
  return Object.entries(outputs).flatMap(([outputName, text]) =>
    secrets
      .filter((secret) => text.includes(secret))
      .map((secret) => `${outputName} contain ${secret}`),
  );
}

async function readOutputs({ ns, operator, kubelet }: ChaosEnvironment, jobs: ChaosJob[]) {
  const metricsUrls = [
    operator.metricsUrl,
    ...jobs.map((job) => job.findWorker().running.metricsUrl),
  ];
  const binaryValues = (await ns.list('configmaps')).flatMap((x) =>
    Object.values<string>(x.binaryData ?? {}),
  );
  return {
    logs: kubelet.readLog() + operator.log(),
    jobs: JSON.stringify(await ns.client.get(paths.jobs(ns.name))),
    pods: JSON.stringify(await ns.list('pods')),
    events: JSON.stringify(await ns.list('events')),
    configMaps: binaryValues.map((bytes) => gunzipSync(Buffer.from(bytes, 'base64'))).join(),
    metrics: (await Promise.all(metricsUrls.map((url) => httpGet(`${url}/metrics`)))).join(),
  };
}
