import js from '@eslint/js';
import globals from 'globals';
import typescript from 'typescript-eslint';
import layers from './infra/build/layers.js';

export default typescript.config(
  { ignores: ['dist', 'cdk.out', 'test/data'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: ['{events,functions,infra}/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    plugins: { kubetender: { rules: { layers } } },
    rules: {
      'kubetender/layers': 'error',
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  {
    // What can cost a disk is written in functions that a reader can hold in mind.
    files: [
      'functions/shared/{chores,kubernetes,runtime,storage}/**/*.ts',
      'functions/{*-claims,relabel,teardown}/**/*.ts',
      'infra/cli/operations/**/*.ts',
    ],
    rules: { complexity: ['error', { max: 10, variant: 'modified' }] },
  },
  {
    files: ['test/**/*.ts'],
    extends: [typescript.configs.recommended],
    languageOptions: { globals: globals.jest },
  },
);
