import fs from 'fs';
import path from 'path';
import { formatFlags, reservePort, Sandbox } from '../stack';
import { LOOPBACK } from '../stack/ports';
import type { Namespace } from './cluster';
import { httpGet } from './http';

export const PROGRAM = path.resolve('dist/streamingjob.js');

export type Operator = Awaited<ReturnType<typeof startOperator>>;

/** Starts the built operator for one namespace. `settings` are flags without dashes. */
export function startOperator(
  namespace: Namespace,
  settings: Parameters<typeof formatFlags>[0] = {},
) {
  return Sandbox.build('operator', async (sandbox) => {
    const [port, metricsPort] = [await reservePort(), await reservePort()];
    const url = `http://${LOOPBACK}:${port}`;
    const metricsUrl = `http://${LOOPBACK}:${metricsPort}`;
    const launchOperator = (overrides = {}) => {
      const args = formatFlags({
        'worker-image': 'streamingjob:test',
        'controller-url': url,
        'watch-namespace': namespace.name,
        namespace: namespace.name,
        address: LOOPBACK,
        port,
        'metrics-port': metricsPort,
        ...settings,
        ...overrides,
      });
      return sandbox.start('operator', [process.execPath, PROGRAM, 'operator', ...args], {
        env: { KUBECONFIG: namespace.kubeconfig },
        ready: () => httpGet(`${metricsUrl}/readyz`),
      });
    };
    let daemon = await launchOperator();
    const log = () => fs.readFileSync(sandbox.resolvePath('operator.log'), 'utf8');
    return {
      /** The URL that workers connect to. */
      url,
      metricsUrl,
      log,
      getPid: () => Number([...log().matchAll(/"pid":(\d+)/g)].pop()?.[1]),
      /** Sums the series of metric `name` that match `labels`. Returns `undefined` if none does. */
      async readMetric(name: string, labels: Record<string, string> = {}) {
        const expectedLabels = Object.entries(labels).map(
          ([label, value]) => `${label}="${value}"`,
        );
        const values = (await httpGet(`${metricsUrl}/metrics`))
          .split('\n')
          .filter(
            (line) =>
              line.split(/[{ ]/)[0] === name && expectedLabels.every((x) => line.includes(x)),
          )
          .map((line) => Number(line.slice(line.lastIndexOf(' '))));
        return values.length > 0 ? values.reduce((sum, value) => sum + value) : undefined;
      },
      /** Restarts on the same ports, with `flagOverrides` applied. */
      async restart(flagOverrides = {}, whileDown?: () => Promise<unknown>) {
        await daemon.stop('SIGTERM');
        await whileDown?.();
        daemon = await launchOperator(flagOverrides);
      },
      /** With SIGKILL. */
      stop: () => sandbox.stop(),
    };
  });
}
