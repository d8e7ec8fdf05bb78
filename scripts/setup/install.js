// Installs whatever is missing, and nothing else. Progress goes to stderr.
const { spawnSync } = require('child_process');
const fs = require('fs');
const path = require('path');
const packages = require('./packages');

const root = path.join(__dirname, '..', '..');
const sudoPrefix = process.getuid() === 0 ? [] : ['sudo', '-n'];

const canRun = (file, ...args) => spawnSync(file, args, { stdio: 'ignore' }).status === 0;

function runCommand([file, ...args], env = {}) {
  const options = { cwd: root, env: { ...process.env, ...env }, stdio: ['ignore', 2, 2] };
  if (spawnSync(file, args, options).status !== 0) {
    throw new Error(`This command failed: ${[file, ...args].join(' ')}`);
  }
}

/** Runs `script` from this directory under a lock that all processes of this user share. */
function runWithLock(script, args, { prefix = [], env } = {}) {
  fs.mkdirSync(packages.cacheDirectory, { recursive: true });
  const command = [...prefix, 'bash', path.join(__dirname, script), ...args];
  runCommand(['flock', packages.cacheDirectory, ...command], env);
}

function installLibraries() {
  const modules = path.join(root, 'node_modules');
  if (fs.lstatSync(modules, { throwIfNoEntry: false })?.isSymbolicLink()) return;
  const readLockedPackages = (file) =>
    fs.existsSync(file) ? JSON.parse(fs.readFileSync(file)).packages : {};
  const installed = readLockedPackages(path.join(modules, '.package-lock.json'));
  const isCurrent = Object.entries(readLockedPackages(path.join(root, 'package-lock.json'))).every(
    ([name, { version, optional }]) => !name || optional || installed[name]?.version === version,
  );
  if (isCurrent) return;
  console.error('Installing the locked npm libraries');
  runCommand(['npm', 'ci', '--include=dev', '--no-audit', '--no-fund']);
}

/** Returns all problems that only the user can fix, to report them together before any download. */
function validatePrerequisites(debian, conda) {
  const problems = [];
  if (debian.length > 0 && !canRun(...sudoPrefix, 'apt-get', '--version')) {
    problems.push(
      'Debian 12 packages are missing, and this user cannot install them. Run, as root or with sudo:\n' +
        `  bash scripts/setup/debian.sh ${debian.join(' ')}`,
    );
  }
  if (conda.length > 0 && !canRun('micromamba', '--version')) {
    problems.push(
      `micromamba is not on the PATH, and is needed for ${conda.join(', ')}.\n` +
        '  Install it as https://mamba.readthedocs.io describes.',
    );
  }
  return problems;
}

function installFromDebian(names) {
  if (names.length === 0) return;
  console.error(`Installing Debian packages: ${names.join(', ')}`);
  runWithLock('debian.sh', names, { prefix: sudoPrefix });
}

function installFromConda(spec) {
  console.error(`Installing from conda-forge: ${spec}`);
  runWithLock('conda.sh', [spec, packages.getCondaPrefix(spec), packages.getCondaMarker(spec)], {
    env: packages.emulated ? { CONDA_OVERRIDE_GLIBC: '2.28' } : {},
  });
}

function installParts(names) {
  const parts = names.map((name) => {
    if (packages.parts[name]) return packages.parts[name];
    throw new Error(`Unknown part ${name}. Choose from ${Object.keys(packages.parts).join(', ')}.`);
  });
  const specs = parts.flatMap((part) => part.conda ?? []);
  const emulator =
    packages.emulated && specs.length > 0 ? ['qemu-user-static', 'libc6-amd64-cross'] : [];
  const debian = [...parts.flatMap((part) => part.debian ?? []), ...emulator].filter(
    (name) => !fs.existsSync(packages.debianPackages[name]),
  );
  const conda = specs.filter((spec) => !fs.existsSync(packages.getCondaMarker(spec)));
  const problems = validatePrerequisites(debian, conda);
  if (problems.length > 0)
    throw new Error([...problems, 'Then run this command again.'].join('\n'));
  installFromDebian(debian);
  conda.forEach(installFromConda);
}

module.exports = { installLibraries, installParts };
