import fs from 'fs';
import { executeCommand, Sandbox } from '../stack';

/** The address at which pods reach servers that listen on the node's loopback address. */
export const NODE_IP = '10.244.0.1';
export const POD_NETWORK = '10.244.0.0/24';
export const API_SERVICE_IP = '10.96.0.1';

/** A worker and Doris share one S3 endpoint, and the stand-in reads only from loopback. */
export const S3_PORT = 9000;

const BRIDGE = 'cni0';
const PLUGINS = '/usr/lib/cni';

/** Runs CNI's bridge plugin, then forwards `S3_PORT` on the pod's loopback address to the node. */
const POD_PLUGIN = `#!/bin/sh -e
${PLUGINS}/bridge
[ "$CNI_COMMAND" != ADD ] || nsenter --net="$CNI_NETNS" sh -ec '
  echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
  iptables -t nat -A OUTPUT -d 127.0.0.1 -p tcp --dport ${S3_PORT} -j DNAT --to ${NODE_IP}
  iptables -t nat -A POSTROUTING -d ${NODE_IP} -j MASQUERADE'
`;

/** Creates the pod bridge. Returns the directory of its CNI configuration and plugins. */
export async function createPodNetwork(sandbox: Sandbox, apiServer: string): Promise<string> {
  await executeCommand([
    'ip',
    'link',
    'add',
    BRIDGE,
    'address',
    '02:00:00:00:00:01',
    'type',
    'bridge',
  ]);
  await executeCommand(['ip', 'address', 'add', `${NODE_IP}/24`, 'dev', BRIDGE]);
  await executeCommand(['ip', 'link', 'set', BRIDGE, 'up']);
  for (const setting of [
    'ipv4/ip_forward',
    'ipv4/conf/all/route_localnet',
    'bridge/bridge-nf-call-iptables',
  ]) {
    fs.writeFileSync(`/proc/sys/net/${setting}`, '1');
  }
  const addRedirect = (to: string, ...match: string[]) =>
    executeCommand([
      'iptables',
      '-t',
      'nat',
      '-A',
      'PREROUTING',
      ...match,
      '-j',
      'DNAT',
      '--to',
      to,
    ]);
  await addRedirect(apiServer, '-d', API_SERVICE_IP, '-p', 'tcp', '--dport', '443');
  await addRedirect('127.0.0.1', '-d', NODE_IP);

  const ipam = { type: 'host-local', subnet: POD_NETWORK, gateway: NODE_IP };
  const bridge = {
    type: 'pod',
    bridge: BRIDGE,
    isDefaultGateway: true,
    hairpinMode: true,
    ipam,
  };
  fs.mkdirSync(sandbox.resolvePath('cni'));
  fs.chmodSync(sandbox.writeFile('cni/pod', POD_PLUGIN), 0o700);
  for (const plugin of ['host-local', 'loopback']) {
    fs.symlinkSync(`${PLUGINS}/${plugin}`, sandbox.resolvePath(`cni/${plugin}`));
  }
  sandbox.writeFile(
    'cni/pods.conflist',
    JSON.stringify({ cniVersion: '0.4.0', name: 'pods', plugins: [bridge] }),
  );
  return sandbox.resolvePath('cni');
}
