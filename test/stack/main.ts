// npm run -s stack -- NAME...
import * as stack from '.';

type Service = Record<string, unknown> & { stop(): Promise<void> };

const login = ['port', 'user', 'password'];
const doris = ['httpPort', 'queryPort', 'user', 'password', 'controlPort'];
const services: Record<string, [start: () => Promise<unknown>, fields: string[]]> = {
  postgres: [stack.startPostgres, login],
  mariadb: [stack.startMariadb, login],
  mysql: [stack.startMysql, login],
  doris: [stack.startDoris, doris],
  'doris-sink': [stack.startDorisSink, doris],
  s3: [stack.startS3, ['endpoint', 'accessKey', 'secretKey']],
  kubernetes: [stack.startKubernetes, ['kubeconfig']],
};

async function main(names: string[]) {
  if (names.length === 0 || !names.every((name) => Object.hasOwn(services, name))) {
    throw new Error(
      `Usage: npm run -s stack -- NAME...\nNames: ${Object.keys(services).join(', ')}`,
    );
  }
  const running = await Promise.all(names.map((name) => services[name][0]() as Promise<Service>));
  const stop = async () => {
    await Promise.all(running.map((service) => service.stop()));
    process.exit(0);
  };
  process.on('SIGTERM', stop).on('SIGINT', stop);
  const connectionDetails = names.map((name, index) => [
    name,
    Object.fromEntries(services[name][1].map((field) => [field, running[index][field]])),
  ]);
  console.log(JSON.stringify(Object.fromEntries(connectionDetails)));
}

main([...new Set(process.argv.slice(2))]).catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
