const { builtinModules } = require('module');

const IO_MODULES = ['child_process', 'dgram', 'fs', 'http', 'https', 'net', 'tls'];

// The import boundaries of docs/architecture.md. A directory of src/ may import only the directories and
// libraries that it names here, and any module of Node.js except those in `forbiddenModules`.
const DIRECTORIES = {
  common: { directories: [], libraries: ['pino', 'prom-client'] },
  sql: { directories: ['common'], libraries: [], forbiddenModules: IO_MODULES },
  api: { directories: ['common', 'sql'], libraries: ['zod'], forbiddenModules: IO_MODULES },
  cdc: {
    directories: ['common', 'sql', 'api'],
    libraries: ['fzstd', 'mysql2', 'pg', 'pg-logical-replication'],
    forbiddenModules: ['http', 'https'],
  },
  doris: { directories: ['common', 'sql', 'api'], libraries: ['mysql2'] },
  s3: { directories: ['common', 'sql', 'api'], libraries: ['@aws-sdk/client-s3'] },
  worker: {
    directories: ['common', 'sql', 'api', 'cdc', 'doris', 's3'],
    libraries: ['prom-client', 'zod'],
  },
  controller: {
    directories: ['common', 'api'],
    libraries: ['@kubernetes/client-node', 'commander', 'prom-client', 'zod'],
  },
  cli: {
    directories: ['common', 'sql', 'api', 'worker', 'controller'],
    libraries: ['@kubernetes/client-node', 'commander', 'yaml', 'zod'],
  },
};

// The directories of src/worker. Each may import only those before it.
const WORKER_LAYERS = [
  'host',
  'tables',
  'delivery',
  'ownership',
  'statements',
  'sinks',
  'replication',
  'jobs',
  'check',
];
const WORKER_ENTRY_POINTS = ['worker', 'pod'];
/** The only file that imports a particular source. */
const OPEN_SOURCE_FILE = 'src/worker/replication/open-source.ts';

/** Unlike no-restricted-imports, a selector also sees `import()`. It cannot hold a plain slash. */
function forbidImport(pattern, message) {
  const imports = ':matches(ImportDeclaration, ImportExpression, [type=/^Export(All|Named)/])';
  const path = `/${pattern.replaceAll('/', '\\x2F')}(\\x2F|$)/`;
  return {
    selector: `${imports}[source.value=${path}]`,
    message: `${message}. See docs/architecture.md.`,
  };
}

const matchAny = (names) => `(${names.join('|')})`;
const matchAncestor = (names) => `^([.][.]/)+${matchAny(names)}`;

function createOverride(directory, ...extraRules) {
  const { directories, libraries, forbiddenModules = [] } = DIRECTORIES[directory];
  const others = Object.keys(DIRECTORIES).filter(
    (name) => ![directory, ...directories].includes(name),
  );
  const rules = [
    forbidImport(
      matchAncestor([...others, 'bench', 'scripts', 'test']),
      `src/${directory} may not use this directory`,
    ),
    forbidImport(
      `^(?![.]|${matchAny([...builtinModules, ...libraries, 'node:.*'])}(/|$)).*`,
      `src/${directory} may not use this library`,
    ),
    forbidImport(
      `^(node:)?${matchAny(forbiddenModules)}`,
      `src/${directory} may not use this kind of I/O`,
    ),
  ];
  return {
    files: `src/${directory}/**/*.ts`,
    rules: { 'no-restricted-syntax': ['error', ...rules, ...extraRules] },
  };
}

const SINGLE_SOURCE_RULE = forbidImport(
  `^[.].*/${matchAny(['mysql', 'postgres'])}`,
  'Reach a source through the Source contract',
);

function createLayerOverride(layer, index) {
  const higherLayers = [...WORKER_LAYERS.slice(index + 1), ...WORKER_ENTRY_POINTS];
  const rules = [
    forbidImport(matchAncestor(higherLayers), `src/worker/${layer} may not use a higher layer`),
  ];
  if (layer === 'tables') {
    const pattern = `(${matchAncestor(['doris', 'host', 's3'])}|^(node:)?${matchAny(IO_MODULES)})`;
    rules.push(forbidImport(pattern, 'src/worker/tables may not do I/O'));
  }
  return {
    ...createOverride('worker', SINGLE_SOURCE_RULE, ...rules),
    files: `src/worker/${layer}/**/*.ts`,
    excludedFiles: OPEN_SOURCE_FILE,
  };
}

module.exports = {
  root: true,
  env: { node: true, es2021: true },
  parser: '@typescript-eslint/parser',
  plugins: ['@typescript-eslint'],
  extends: ['eslint:recommended', 'plugin:@typescript-eslint/recommended', 'prettier'],
  ignorePatterns: ['dist', '.cache'],
  rules: {
    eqeqeq: ['error', 'smart'],
    'no-constant-condition': ['error', { checkLoops: false }],
    '@typescript-eslint/no-unused-vars': [
      'error',
      { argsIgnorePattern: '^_', ignoreRestSiblings: true },
    ],
  },
  overrides: [
    { files: ['*.js'], rules: { '@typescript-eslint/no-var-requires': 'off' } },
    ...Object.keys(DIRECTORIES).map((directory) => createOverride(directory)),
    createOverride('cdc', SINGLE_SOURCE_RULE),
    {
      ...createOverride('worker', SINGLE_SOURCE_RULE),
      excludedFiles: OPEN_SOURCE_FILE,
    },
    ...WORKER_LAYERS.map(createLayerOverride),
    {
      files: 'test/doris-stand-in/**/*.ts',
      rules: {
        'no-restricted-syntax': [
          'error',
          forbidImport(matchAncestor(['src']), 'The stand-in shares no code with src'),
        ],
      },
    },
  ],
};
