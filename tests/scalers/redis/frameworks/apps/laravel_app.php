<?php
// `add COUNT DELAY` queues jobs. `work COUNT` pops that many, as a worker does, and leaves them.
require 'Illuminate/autoload.php';
require 'Predis/autoload.php';

$app = new Illuminate\Container\Container;
$redis = new Illuminate\Redis\RedisManager($app, 'predis', [
    'options' => ['prefix' => getenv('REDIS_PREFIX')],
    'default' => ['url' => getenv('REDIS_URL')],
]);
$queue = new Illuminate\Queue\RedisQueue($redis, getenv('QUEUE'), null, (int) getenv('RETRY_AFTER'));
$queue->setContainer($app);

for ($left = (int) $argv[2]; $left > 0; $left--) {
    if ($argv[1] == 'work') {
        $queue->pop() ?? exit(1);
    } elseif ($delay = (int) $argv[3]) {
        $queue->later($delay, 'Hold');
    } else {
        $queue->push('Hold');
    }
}
