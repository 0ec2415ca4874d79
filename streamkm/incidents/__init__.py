"""From scores and gaps to the incidents that operators hear of."""
