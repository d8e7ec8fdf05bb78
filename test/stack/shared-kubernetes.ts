import { once } from 'events';
import http from 'http';
import { AddressInfo } from 'net';
import { httpGet } from '../support/http';
import { startKubernetes } from './kubernetes';
import { LOOPBACK } from './ports';

// Each test file runs in a short-lived thread, so the runner's main thread owns the shared API
// server, and starts it on the first request.
const BROKER_VARIABLE = 'STACK_KUBERNETES_BROKER';

/** Vitest's global set-up. Returns the teardown. */
export async function setup() {
  let cluster: ReturnType<typeof startKubernetes> | undefined;
  const broker = http.createServer((_request, response) => {
    (cluster ??= startKubernetes()).then(
      ({ kubeconfig }) => response.end(kubeconfig),
      (error: Error) => response.writeHead(500).end(error.message),
    );
  });
  await once(broker.listen(0, LOOPBACK), 'listening');
  process.env[BROKER_VARIABLE] = `http://${LOOPBACK}:${(broker.address() as AddressInfo).port}`;
  return async () => {
    broker.close();
    await (await cluster?.catch(() => undefined))?.stop();
  };
}

/** Returns the test run's shared API server. Use a dedicated namespace; `stop` is a no-op. */
export async function getSharedKubernetes() {
  const broker = process.env[BROKER_VARIABLE];
  if (!broker) throw new Error('getSharedKubernetes() requires vitest: use startKubernetes()');
  return { kubeconfig: await httpGet(broker), stop: () => Promise.resolve() };
}
