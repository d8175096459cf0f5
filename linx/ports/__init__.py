"""What the services need from the world, with the promises that each adapter keeps."""
