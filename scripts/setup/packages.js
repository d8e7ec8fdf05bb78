// The packages that provide the programs used by the tests, the demo and the benchmarks.
const os = require('os');
const path = require('path');

const cacheDirectory = path.join(
  process.env.XDG_CACHE_HOME || path.join(os.homedir(), '.cache'),
  'doris-streaming-operator',
);

/** conda-forge builds these versions for x86-64 only, so other machines emulate them. */
const emulated = process.arch !== 'x64';
const emulator = ['qemu-x86_64-static', '-L', '/usr/x86_64-linux-gnu'];

/** Debian packages, each with a file that proves it is installed. */
const debianPackages = {
  'postgresql-15': '/usr/lib/postgresql/15/bin/postgres',
  'mariadb-server': '/usr/sbin/mariadbd',
  'etcd-server': '/usr/bin/etcd',
  'lua5.1': '/usr/bin/lua5.1',
  prometheus: '/usr/bin/promtool',
  openssl: '/usr/bin/openssl',
  'qemu-user-static': '/usr/bin/qemu-x86_64-static',
  'libc6-amd64-cross': '/usr/x86_64-linux-gnu/lib/libc.so.6',
  buildah: '/usr/bin/buildah',
  containerd: '/usr/bin/containerd',
  runc: '/usr/sbin/runc',
  'containernetworking-plugins': '/usr/lib/cni/bridge',
  iproute2: '/sbin/ip',
  iptables: '/usr/sbin/iptables-legacy',
  conntrack: '/usr/sbin/conntrack',
};

const postgres = [
  'postgres',
  'initdb',
  'pg_isready',
  'psql',
  'pgbench',
  'pg_recvlogical',
  'pg_basebackup',
];

/** Other server versions. The one named in STACK_VERSION replaces the default part of its kind. */
const versionParts = {
  'postgres-13': { conda: 'postgresql=13.23', programs: postgres },
  'postgres-18': { conda: 'postgresql=18.6', programs: postgres },
  'mysql-5.7': { conda: 'mysql=5.7.20', programs: ['mysqld'] },
  'mysql-8.4': { conda: 'mysql-server=8.4.2', programs: ['mysqld'] },
  'mysql-9': { conda: 'mysql-server=9.6.0', programs: ['mysqld'] },
};

/** Each part names its Debian packages or its conda-forge package, and its programs. */
const parts = {
  postgres: { debian: ['postgresql-15'], bin: '/usr/lib/postgresql/15/bin', programs: postgres },
  mariadb: {
    debian: ['mariadb-server'],
    programs: ['/usr/sbin/mariadbd', 'mariadb-install-db', 'mariadb', 'mariadb-binlog'],
  },
  etcd: { debian: ['etcd-server'], programs: ['etcd'] },
  lua: { debian: ['lua5.1'], programs: ['lua5.1'] },
  prometheus: { debian: ['prometheus'], programs: ['prometheus', 'promtool'] },
  openssl: { debian: ['openssl'], programs: ['openssl'] },
  mysql: { conda: 'mysql-server=8.0.29', programs: ['mysqld'] },
  s3: { conda: 'minio-server=2023.08.23.10.07.06', programs: ['minio'] },
  kubernetes: {
    conda: 'kubernetes-server=1.24.3',
    programs: [
      'kube-apiserver',
      'kube-controller-manager',
      'kube-scheduler',
      'kube-proxy',
      'kubelet',
    ],
  },
  kubectl: { conda: 'kubernetes-client=1.24.3', programs: ['kubectl'] },
  helm: { conda: 'kubernetes-helm=3.9.0', programs: ['helm'] },
  actionlint: { conda: 'actionlint=1.7.12', programs: ['actionlint'] },
  coredns: { conda: 'coredns=1.8.4', programs: ['coredns'] },
  node: {
    debian: [
      'buildah',
      'containerd',
      'runc',
      'containernetworking-plugins',
      'iproute2',
      'iptables',
      'conntrack',
    ],
    programs: ['buildah', 'containerd', 'ctr'],
  },
  ...versionParts,
};

function getCondaPrefix(spec) {
  // Root runs PostgreSQL as the user nobody, who cannot read root's home directory.
  const runsAsNobody = process.getuid() === 0 && spec.startsWith('postgresql=');
  const directory = runsAsNobody ? '/var/cache/doris-streaming-operator' : cacheDirectory;
  return path.join(directory, 'conda', spec.replace('=', '-'));
}

/** Written last, so that an interrupted installation is not treated as complete. */
const getCondaMarker = (spec) => path.join(getCondaPrefix(spec), '.complete');

/** Returns the part that provides `program`, and its command line. */
function locateProgram(program) {
  for (const name of [process.env.STACK_VERSION ?? [], Object.keys(parts)].flat()) {
    const part = parts[name];
    if (!part) throw new Error(`STACK_VERSION=${name} is not a part of scripts/setup/packages.js`);
    const file = part.programs.find((candidate) => path.basename(candidate) === program);
    if (!file) continue;
    const bin = part.conda ? path.join(getCondaPrefix(part.conda), 'bin') : part.bin ?? '/usr/bin';
    const prefix = part.conda && emulated ? emulator : [];
    return { part: name, command: [...prefix, path.resolve(bin, file)] };
  }
  throw new Error(`scripts/setup/packages.js lists no program named ${program}`);
}

module.exports = {
  cacheDirectory,
  getCondaMarker,
  getCondaPrefix,
  debianPackages,
  emulated,
  locateProgram,
  parts,
  versionParts,
};
