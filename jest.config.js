const project = (name) => ({
  displayName: name,
  testMatch: [`<rootDir>/test/${name}/**/*.test.ts`],
  modulePathIgnorePatterns: ['<rootDir>/dist', '<rootDir>/cdk.out'],
  extensionsToTreatAsEsm: ['.ts'],
  testEnvironment: '<rootDir>/test/support/context.js',
  setupFiles: ['<rootDir>/test/support/environment.ts'],
  ...(['aws', 'lambda'].includes(name) && { globalSetup: '<rootDir>/test/aws/support/setup.js' }),
  transform: {
    '\\.ts$': [
      '@swc/jest',
      {
        jsc: {
          parser: { syntax: 'typescript' },
          target: 'es2023',
          experimental: { keepImportAttributes: true },
        },
      },
    ],
  },
});

export default {
  // Five suites are apart from `npm test`: they take long, or need moto, a browser, the packed tarball, or a C++ build.
  projects: process.env.KUBETENDER_SUITE
    ? [project(process.env.KUBETENDER_SUITE)]
    : [project('unit'), project('cluster')],
  globalSetup: '<rootDir>/test/support/setup.js',
  testSequencer: '<rootDir>/test/support/sequencer.js',
  // Cluster tests often wait for controllers, so it takes three to fill two cores.
  maxWorkers: 3,
  maxConcurrency: 8,
  testTimeout: 300_000,
};
