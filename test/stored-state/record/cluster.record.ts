import { expect, test } from 'vitest';
import { useOperator } from '../../controller/support';
import { waitUntil } from '../../support/wait-until';
import { CLUSTER_SAMPLE, readSample } from '../sample';
import { writeSample } from './recorder';

const cluster = useOperator();

// Run this after the other samples are recorded: it reports their state to the built controller.
test(CLUSTER_SAMPLE, async () => {
  const { spec, state } = readSample('v1-mariadb-mid-resync');
  const { checkpoint, catalog, totals, observation, tables } = state;
  const tasks = [...state.tasks, ...readSample('v1-postgres-rejected-batch').state.tasks];
  await cluster.ns.setSecret('logins', { source: 'unused', doris: 'unused' });
  const worker = await cluster.startJob('job', spec);
  const report = { state: state.state, checkpoint, catalog, totals, observation, tables, tasks };
  await worker.host.report(report);
  const configMaps = await waitUntil(async () => {
    const items = await cluster.ns.list('configmaps');
    expect(items).toHaveLength(2);
    return items.map(({ metadata: { managedFields, ...metadata }, ...rest }) => ({
      metadata,
      ...rest,
    }));
  });
  const { metadata, status } = await cluster.ns.getJob('job');
  await writeSample(CLUSTER_SAMPLE, {
    description: 'The status and ConfigMaps in which the controller stored v1-mariadb-mid-resync.',
    job: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
    status,
    configMaps,
  });
});
