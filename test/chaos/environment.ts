import { startDoris } from '../stack';
import { Namespace } from '../support/cluster';
import { Kubelet } from '../support/kubelet';
import { startOperator } from '../support/operator';
import { createDorisClient } from '../support/sql-client';
import { TcpProxy } from '../support/tcp-proxy';

export interface Kubernetes {
  kubeconfig: string;
  /** Undefined if other tests share the API server. */
  restart?(): Promise<void>;
}

export type ChaosEnvironment = Awaited<ReturnType<typeof startEnvironment>>;

/** Starts the services that all jobs share. */
export async function startEnvironment(kubernetes: Kubernetes) {
  const [doris, ns] = await Promise.all([
    startDoris({ version: '4.x' }),
    Namespace.create(kubernetes.kubeconfig),
  ]);
  const controller = await TcpProxy.create(0);
  const operator = await startOperator(ns, {
    'controller-url': controller.url,
    'lease-duration': 5,
  });
  controller.targetPort = Number(new URL(operator.url).port);
  const kubelet = new Kubelet(ns);
  const sql = createDorisClient(doris);
  return {
    kubernetes,
    doris,
    /** A direct connection to Doris, without a proxy. */
    sql,
    ns,
    operator,
    /** The proxy between the workers and the operator. */
    controller,
    kubelet,
    /** Every secret value that any job has used. */
    secretValues: new Set<string>(),
    async stop() {
      await Promise.all([operator.stop(), kubelet.stop(), sql.close()]);
      controller.stop();
      await doris.stop();
    },
  };
}
